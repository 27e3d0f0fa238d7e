"""How many threads can really run at once."""

from __future__ import annotations

import functools
import math
import os
import time
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_cores() -> int:
    """Asked on every threaded call, because the affinity and the quota may shrink after import."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if cores == 1 else math.ceil(min([cores, *_quotas(int(time.monotonic()))]))


@functools.lru_cache(maxsize=1)
def _quotas(second: int) -> list[float]:
    """The cores' worth of time that each Linux control group around this process allows, where one says.

    Reading them can take longer than the call that asks, so it is done at most once a `second`.
    """
    quotas = []
    for line in _text_of(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 has one hierarchy, which names no controller.
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        # The folder of version 1 lists the same controllers, but not always in the same order.
        mounts = [path for path in _CGROUPS.glob("*cpu*") if "cpu" in path.name.split(",")]
        root = mounts[0] if controllers and mounts else _CGROUPS
        # A container may see its own group at the root, so that the deeper folders do not exist.
        relative = Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            numbers = " ".join(_text_of(root / folder / file) for file in files).split()
            # No quota is written "max" or -1.
            if numbers and numbers[0].isdecimal():
                quotas.append(int(numbers[0]) / int(numbers[1]))
    return quotas


def _text_of(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
