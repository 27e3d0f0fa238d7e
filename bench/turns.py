"""Times functions in turns, call by call.

A busy host slows arithmetic in bursts, by up to a factor of two. Times from separate runs then cannot be
compared, but the ratio of two neighbouring calls can.
"""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Comparison:
    """`times` has, for "ours" and each rival, the nanoseconds a row of every round."""

    times: dict[str, list[float]]

    def nanoseconds(self, name):
        return statistics.median(self.times[name])

    def ratio(self, name):
        """Ours over the floor, or any other rival over ours: the median of the rounds' ratios."""
        pairs = zip(self.times["ours"], self.times[name], strict=True)
        return statistics.median(ours / other if name == "floor" else other / ours for ours, other in pairs)


def in_turns(calls, rounds=15, clock=time.process_time):
    """`calls` maps a name to a function and the rows that it covers. A first round only warms up."""
    times = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, (function, n_rows) in calls.items():
            start = clock()
            function()
            times[name].append((clock() - start) / n_rows * 1e9)
    return Comparison({name: values[1:] for name, values in times.items()})


def floor(X, out):
    """A function that reads the bytes of a contiguous X once, and fills `out`."""
    words = X.reshape(-1).view("u1")[: X.nbytes // 4 * 4].view("u4")
    return lambda: (words.max(), out.fill(0))
