"""From a partition and rows to a Mixture. `api.py` has the steps."""
