"""Prints what a run has measured."""

import itertools
from collections import defaultdict

import sepcore


def _verdict(ratio, name, limit):
    sign, met = ("≤", ratio <= limit) if name == "floor" else ("≥", ratio >= limit)
    return f" ({sign} {limit}{'' if met else ', MISSED'})"


def _line(case, comparison, limits):
    parts = [f"  {case:34}{comparison.nanoseconds('ours'):8.2f} ns"]
    for name in [name for name in comparison.times if name != "ours"]:
        ratio = comparison.ratio(name)
        words = f"{ratio:.2f} x the floor" if name == "floor" else f"{ratio:.1f} x faster than {name}"
        verdict = _verdict(ratio, name, limits[name]) if name in limits else ""
        parts.append(f"{words} at {comparison.nanoseconds(name):.2f}{verdict}")
    return "; ".join(parts)


def tables(comparisons, costs):
    lines = [f"Kernels: {sepcore.backend()}. Nanoseconds a row on one thread, and ratios taken in turns."]
    for title, group in itertools.groupby(comparisons, lambda entry: entry[0]):
        lines += ["", title, *(_line(*entry[1:]) for entry in group)]
    series = defaultdict(list)
    for (name, point), value in costs.items():
        series[name].append(f"{point:,}: {value:.1f}" if isinstance(point, int) else f"{point}: {value:.1f}")
    lines += ["", *(f"{name:30}{'   '.join(points)}" for name, points in series.items())]
    return "\n".join(lines)
