"""The two earlier constructions that Min and Chung compare theirs with, as real ReLU networks.

Both fit a finite sample exactly, and neither promises anything about other rows.
"""

from sepcore.baselines._constructions import valavi_ramadge, zhang
from sepcore.baselines._relu import ReluNetwork

__all__ = ["ReluNetwork", "valavi_ramadge", "zhang"]
