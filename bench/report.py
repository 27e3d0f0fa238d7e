"""Turns nanoseconds a row into the ratios that the project aims at."""

import math
from collections import defaultdict

import sepcore

PEERS = ("NumPy", "ONNX Runtime", "JAX")
# Times faster than the best peer, at least; times the floor, at most.
NETWORK_TARGETS = {
    ("slabs-20", "float64"): (5, 2),
    ("slabs-20", "float32"): (3, 2),
    ("slabs-1024", "float64"): (100, 2),
    ("slabs-1024", "float32"): (50, 2.5),
    ("grid-16x16", "float64"): (40, 3),
    ("grid-16x16", "float32"): (12, 4.5),
}
# A name, two measurements, and the limit on the first over the second.
OTHER_TARGETS = [
    (
        "assign, slabs-20: NumPy / ours",
        ("assign", "slabs-20", "NumPy"),
        ("assign", "slabs-20", "ours"),
        "≥",
        10,
    ),
    *(
        (
            f"assign, slabs-1024: {a} / {b}",
            ("assign", "slabs-1024", a),
            ("assign", "slabs-1024", b),
            sign,
            limit,
        )
        for a, b, sign, limit in [("NumPy", "ours", "≥", 6), ("ours", "floor", "≤", 1.5)]
    ),
    ("256-QAM: komm / ours", ("qam", "komm"), ("qam", "even"), "≥", 3),
    ("256-QAM: komm / ours on an uneven grid", ("qam", "komm"), ("qam", "uneven"), "≥", 3),
    ("grid-16x16: one thread / two", ("threads", 1), ("threads", 2), "≥", 1.6),
    ("one row: ONNX Runtime / ours", ("one row", "ONNX Runtime"), ("one row", "ours"), "≥", 1),
]


def verdict(ratio, sign, limit):
    met = ratio >= limit if sign == "≥" else ratio <= limit
    return f"{ratio:7.2f} ({sign} {limit}{'' if met or math.isnan(ratio) else ', MISSED'})"


def tables(measured):
    ns = defaultdict(lambda: math.nan, measured)
    lines = [f"Kernels: {sepcore.backend()}. Best round, in nanoseconds a row, on one thread.", ""]
    columns = (*PEERS, "ours", "floor")
    lines.append(
        f"{'net(X)':20}{''.join(f'{name:>13}' for name in columns)}   best peer / ours         ours / floor"
    )
    for (name, dtype), (speedup, over_floor) in NETWORK_TARGETS.items():
        row = {column: ns["net", name, dtype, column] for column in columns}
        lines.append(
            f"{name + ' ' + dtype:20}{''.join(f'{value:13.1f}' for value in row.values())}"
            f"{verdict(min(row[peer] for peer in PEERS) / row['ours'], '≥', speedup):25}"
            f"{verdict(row['ours'] / row['floor'], '≤', over_floor)}"
        )
    lines.append("")
    for name, first, second, sign, limit in OTHER_TARGETS:
        lines.append(
            f"{name:42}{ns[first]:9.1f} /{ns[second]:8.1f} ={verdict(ns[first] / ns[second], sign, limit)}"
        )
    series = defaultdict(list)
    for key, value in measured.items():
        if key[0] == "cost":
            series[key[1]].append(
                f"{key[2]:,}: {value:.1f}" if isinstance(key[2], int) else f"{key[2]}: {value:.1f}"
            )
    lines += ["", *(f"{name:30}{'   '.join(points)}" for name, points in series.items())]
    return "\n".join(lines)
