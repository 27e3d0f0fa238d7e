"""Limits that several tests share."""

# A child process that takes longer has hung. Under an emulator, its imports alone can take minutes.
HUNG_SECONDS = 1200
