"""The narrow filter and the steps, against rational arithmetic. Each test also shows which paths ran.

The filter gives up on a tile with many rows near a cut. So those rows are scattered thinly here among
ordinary ones, in batches that are large enough for the filter to be used.
"""

import functools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import oracles
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sepcore import Partition, backend, build_network, reference
from sepcore._model.base import replaced

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("each_backend")]

INTEGERS = ["int8", "uint8", "int16", "uint16"]
TYPES = [*INTEGERS, "float32", "float64"]
# Beyond a multiple of every vector and block, by less than the shortest vector.
N_ROWS = 2048 + 3


class Watched:
    """A fresh copy of a partition, in the test's kernel set, that keeps the jobs of its calls."""

    def __init__(self, p):
        self.p, self.jobs = replaced(p), []
        self.cells, vars(self.p)["_cells"] = self.p._cells, self

    def __getattr__(self, name):
        def make_job(*arguments):
            self.jobs.append(getattr(self.cells, name)(*arguments))
            return self.jobs[-1]

        return make_job


def traced(p, call, *arguments, **options):
    """The result of a call, and the number of rows that took each path."""
    watched = Watched(p)
    result = getattr(watched.p, call)(*arguments, **options)
    return result, sum((Counter(job.paths()) for job in watched.jobs), Counter())


def random_values(rng, dtype, shape):
    if dtype in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7)).astype(dtype)


def through_rows(rng, projections, rows, n_cuts):
    """A partition whose cuts or margins pass through some `rows`, or miss them by float32's last few bits."""
    boundaries, margins = [], []
    for a in projections:
        z = np.unique([float(oracles.dot(a, x)) for x in rows[rng.permutation(len(rows))[:n_cuts]]])
        size = np.abs(a) @ np.abs(rows.astype(float)).max(axis=0)
        z = np.unique(
            z + size * rng.choice([0, 0, 1e-16, 1e-9, 1e-8, 1e-7, 1e-6], len(z)) * rng.normal(size=len(z))
        )
        margin = np.diff(z).min(initial=size) / 8
        cuts = z + margin * rng.choice([0, 0, -1, 1], len(z))
        outer = np.where(rng.random(2) < 0.5, np.inf, size / 2)
        boundaries.append([cuts[0] - outer[0], *cuts, cuts[-1] + outer[1]])
        margins.append(margin)
    shape = [len(b) - 1 for b in boundaries]
    return Partition(projections, boundaries, rng.integers(0, 200, shape, np.uint8), margins)


def in_fractions(p, rows):
    return [oracles.cell(p, x) for x in rows], [oracles.in_support(p, x) for x in rows]


def check(p, X, hard, cells, inside):
    """Rows `hard` have the given answers, and all have those of float64. Returns the paths of `assign`."""
    found, paths = traced(p, "assign", X)
    assert found[hard].tolist() == cells
    assert np.array_equal(found, reference.assign(p, X))
    p = replaced(p)
    assert np.array_equal(p.predict(X), p.labels.ravel()[found])
    assert np.array_equal(p.count(X).ravel(), np.bincount(found, minlength=p.labels.size))
    contained = p.contains(X)
    assert contained[hard].tolist() == inside
    # A call on so few numbers takes none of the narrow paths.
    pieces, watched = np.array_split(X.astype(float), 1 + X.size // 1024), Watched(p)
    assert np.array_equal(contained, np.concatenate([watched.p.contains(piece) for piece in pieces]))
    assert sum(job.paths()["float64"] for job in watched.jobs) == len(X)
    assert np.array_equal(p.clearance(X), p.clearance(np.array(X, float, order="C")))
    return paths


@functools.cache
def scattered(dtype, d, n_axes, n_cuts):
    rng = np.random.default_rng([TYPES.index(dtype), d, n_axes, n_cuts])
    X = random_values(rng, dtype, (N_ROWS, d))
    projections = rng.normal(size=(n_axes, d)) * 10.0 ** rng.integers(-20, 20, (n_axes, 1))
    hard = np.append(np.arange(7, N_ROWS, 97 if n_cuts < 20 else 29), N_ROWS - 1)
    if dtype in INTEGERS:
        # The largest and the smallest sum that the type allows.
        limits = np.iinfo(dtype)
        X[hard[:2]] = np.where([projections[0] > 0, projections[0] < 0], limits.max, limits.min)
    p = through_rows(rng, projections, X[hard], n_cuts)
    return p, X, hard, *in_fractions(p, X[hard])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("d", "n_axes", "n_cuts"),
    [(1, 1, 3), (1, 1, 40), (2, 1, 1), (2, 2, 15), (3, 3, 4), (2, 1, 63), (4, 5, 1), (5, 2, 20), (7, 1, 7),
     (9, 2, 70), (16, 1, 15), (43, 3, 5), (150, 1, 2)],
)  # fmt: skip
def test_rows_on_and_beside_cuts_in_every_layout(dtype, d, n_axes, n_cuts):
    p, X, *answers = scattered(dtype, d, n_axes, n_cuts)
    spaced = np.repeat(X, 2, axis=1)[:, ::2]
    sliced = np.hstack([X, X])[:, :d]
    for layout in (X, np.asfortranarray(X), spaced, sliced, X[::-1].copy()[::-1]):
        paths = check(p, layout, *answers)
        is_long = (d >= 40 or (d == 16 and layout.itemsize >= 4)) and layout.strides[1] == layout.itemsize
        is_pairs = d == 2 and layout.flags.c_contiguous and not paths["buckets"]
        if dtype == "float64" and backend() == "baseline" and paths["float64"] and n_cuts > 31:
            # A set with no shuffles has no tree for so many cuts.
            continue
        if d == 1 and n_cuts <= 15 and layout.strides[0] == layout.itemsize < 8:
            assert paths["steps"] == N_ROWS
            continue
        is_fortran = d > 1 and layout.flags.f_contiguous and not paths["buckets"]
        others = "pairs" if is_pairs else "Fortran" if is_fortran else "features"
        assert paths["along rows" if is_long else others] == N_ROWS
        # Half the cuts miss their row by a margin, so a few may leave none in doubt.
        assert paths["settled"] or n_cuts < 7 or (d == 1 and dtype in INTEGERS)


def test_wide_rows_of_float64_are_summed_as_they_lie():
    assert check(*scattered("float64", 11, 1, 7))["float64"] == N_ROWS


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(2, 2, 15), (5, 2, 20), (43, 3, 5)], ids=str)
def test_a_table_is_read_where_its_columns_lie(dtype, shape):
    pa = pytest.importorskip("pyarrow")
    p, X, hard, cells, _ = scattered(dtype, *shape)
    X, expected = X.copy(), reference.assign(p, X)
    if dtype not in INTEGERS:
        X[1500, 1], expected[1500] = np.nan, -1
    table = pa.table({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    found, paths = traced(p, "assign", table, nan_policy="propagate")
    assert found[hard].tolist() == cells and np.array_equal(found, expected)
    assert paths["Fortran"] >= 1024 and paths["settled"] and bool(paths["float64"]) == (dtype not in INTEGERS)


@functools.cache
def even_grid(dtype, shape):
    """Two features, turned and offset. Each 50th row lies on a cut as nearly as its type allows."""
    rng = np.random.default_rng([TYPES.index(dtype), *shape])
    unit = 1 if dtype.startswith("float") else np.iinfo(dtype).max / 4
    turn = np.linalg.qr(rng.normal(size=(2, 2)))[0]
    X = (unit * rng.uniform(0, 4, (N_ROWS, 2))).astype(dtype)
    hard = np.append(np.arange(0, N_ROWS, 50), N_ROWS - 1)
    cuts = [a @ X[0] + unit * 3 / k * (np.arange(k - 1) - k // 2) for a, k in zip(turn, shape, strict=True)]
    if dtype.startswith("float"):
        X[hard] = np.transpose([rng.choice(each, len(hard)) for each in cuts]) @ turn
    p = Partition(turn, [[-np.inf, *each, np.inf] for each in cuts], rng.integers(0, 200, shape), unit * 1e-4)
    return p, X, hard, *in_fractions(p, X[hard])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "ranking"),
    [((3, 4), "even"), ((16, 17), "even"), ((256, 100), "even"), ((200, 600), "buckets")],
)
def test_even_cuts(dtype, shape, ranking):
    paths = check(*even_grid(dtype, shape))
    assert paths[ranking] == N_ROWS and paths["settled"] and not paths["tree"]


@pytest.mark.parametrize("stray", [1e-12, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3])
def test_cuts_that_are_nearly_even(stray):
    rng = np.random.default_rng(0)
    cuts = np.arange(-15, 16) + stray * rng.uniform(-1, 1, 31)
    X = rng.uniform(-20, 20, 8 * N_ROWS)
    X[::40] = rng.choice(cuts, len(X[::40])) + rng.choice([0, 1e-9, 1e-4, 1e-3], len(X[::40])) * X[::40] / 20
    found, paths = traced(Partition([1.0], [-np.inf, *cuts, np.inf], np.arange(32), 0.1), "assign", X)
    assert np.array_equal(found, cuts.searchsorted(X, "right"))
    assert paths["even" if stray <= 1e-5 else "tree"] == len(X)


def gray(k):
    return np.arange(k) ^ np.arange(k) >> 1


def shuffled(shape, most):
    return np.random.default_rng(0).integers(0, most, shape)


@pytest.mark.parametrize(
    ("labels", "path"),
    [
        *(((gray(32)[:, None] * 32 | gray(32)).astype(dtype), "sums") for dtype in ("u2", ">u2", "i4", "i8")),
        *((np.array([255, 0, 7, 128]).astype(dtype), "steps") for dtype in ("u2", "i4", "i8")),
        (np.array(list("abcdefg")), "steps"),
        (np.array(list("abcdefж")), "sums"),
        (np.array([3, -1, 0]), "sums"),
        (np.indices((2, 3, 2)).sum(axis=0).astype("u1"), "sums"),
        *((shuffled((k, k), 200).astype("u1"), "table") for k in (4, 5, 8, 16)),
        (shuffled((4, 9), 60_000), "table"),
        (shuffled((5, 5), 2).astype(bool), "table"),
        # The planes hold the cell, whose label is then copied.
        (shuffled((4, 9), 9) - 4, "sums"),
        (shuffled((4, 9), 900).astype("U3"), "sums"),
        *((shuffled((17, 16), 100).astype(dtype), "picks") for dtype in ("u1", "i2", "i4", "i8", "U3")),
        (shuffled((12,) * 5, 100).astype("u1"), "picks"),
    ],
    ids=lambda value: f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else value,
)
def test_labels_of_any_width_and_their_counts(labels, path):
    rng = np.random.default_rng(labels.size)
    cuts = [np.sort(rng.uniform(-1, 1, k - 1)) for k in labels.shape]
    p = Partition(np.eye(labels.ndim), [[-np.inf, *each, np.inf] for each in cuts], labels, 1e-9)
    X = rng.uniform(-1, 1, (N_ROWS, labels.ndim)).astype(np.float32)
    expected = labels[tuple(each.searchsorted(x, "right") for each, x in zip(cuts, X.T, strict=True))]
    found, paths = traced(p, "predict", X)
    assert np.array_equal(found, expected) and paths[path] == N_ROWS
    truth, positions = rng.integers(len(p.classes), size=N_ROWS), p.classes.searchsorted(expected)
    matrix = np.zeros((len(p.classes),) * 2, int)
    np.add.at(matrix, (truth, positions), 1)
    assert np.array_equal(p.confusion(X, p.classes[truth]), matrix)
    assert np.array_equal(p.count(X, by="class"), matrix.sum(axis=0))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("weights", [[1, 0], [0.1, -0.1], [-0.75, 1.25]], ids=str)
def test_integers_on_cuts_and_margins_are_never_in_doubt(dtype, weights):
    X = np.random.default_rng(0).integers(0, 9, (N_ROWS, 2)).astype(dtype)
    unit = abs(weights[0]) if weights[1] < 1 else 0.25
    p = Partition(weights, unit * np.array([-9, -4, 0, 3, 7, 16]), np.arange(5), unit)
    distinct, index = np.unique(X, axis=0, return_inverse=True)
    for call, expected in zip(("assign", "contains"), in_fractions(p, distinct), strict=True):
        found, paths = traced(p, call, X)
        assert np.array_equal(found, np.array(expected)[index.ravel()])
        assert paths["pairs"] == N_ROWS and not paths["settled"]


def test_the_scale_follows_data_that_swells_and_fades():
    rng = np.random.default_rng(0)
    sizes = np.repeat([1, 1e12, 1e-12, 0.3, 1e20, 1], 2048)
    X = (rng.normal(size=(len(sizes), 2)) * sizes[:, None]).astype(np.float32)
    X[::64, 1] = X[::64, 0] * np.float32(3)
    p = Partition([0.3, -0.1], [-np.inf, 0, np.inf], [0, 1], 1e-20)
    found, paths = traced(p, "assign", X)
    assert np.array_equal(found, reference.assign(p, X))
    assert paths["tree"] == len(X) and len(X) / 64 <= paths["settled"] < len(X) / 50


@functools.cache
def windows(dtype, d, step):
    rng = np.random.default_rng([TYPES.index(dtype), d, step])
    # The last window ends with the array, so that a sanitizer sees any read past it.
    X = sliding_window_view(random_values(rng, dtype, (N_ROWS - 1) * step + d), d)[::step]
    hard = np.append(np.arange(0, N_ROWS, 256), N_ROWS - 1)
    p = through_rows(rng, rng.normal(size=(2, d)), X[hard], 9)
    return p, X, hard, *in_fractions(p, X[hard])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "float64"])
@pytest.mark.parametrize(("d", "step"), [(2, 1), (15, 1), (42, 2), (7, 2), (42, 4), (70, 20)])
def test_overlapping_windows(dtype, d, step):
    reading = "features" if d < 5 else "windows" if step < 16 else "along rows"
    assert check(*windows(dtype, d, step))[reading] == N_ROWS


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("weight", [1.0, -1.0, 0.1, -3.0])
@pytest.mark.parametrize("n_cuts", [3, 7, 15, 40, 100])
def test_one_integer_feature_on_every_value(dtype, weight, n_cuts):
    rng = np.random.default_rng(n_cuts)
    limits = np.iinfo(dtype)
    values = np.arange(limits.min, limits.max + 1)
    places = rng.choice(np.arange(limits.min - 4, limits.max + 5, 2), n_cuts, replace=False)
    cuts = np.sort((places + rng.choice([0, 0.5], n_cuts)) * weight)
    margin = abs(weight) / 2
    p = Partition([weight], [-np.inf, *cuts, np.inf], np.arange(n_cuts + 1, dtype=np.uint8), margin)

    def at_or_above(edge):
        quotient = edge / Fraction(weight)
        return values >= math.ceil(quotient) if weight > 0 else values <= math.floor(quotient)

    def at_or_below(edge):
        quotient = edge / Fraction(weight)
        return values <= math.floor(quotient) if weight > 0 else values >= math.ceil(quotient)

    cells = sum(at_or_above(Fraction(cut)).astype(int) for cut in cuts)
    in_margin = sum(
        at_or_above(c - Fraction(margin)) & at_or_below(c + Fraction(margin)) for c in map(Fraction, cuts)
    )
    order = rng.permutation(max(len(values), 4096)) % len(values)
    X = values[order].astype(dtype)
    found, paths = traced(p, "predict", X)
    assert np.array_equal(found, cells[order]) and np.array_equal(p.assign(X), cells[order])
    assert paths["steps" if n_cuts <= 15 else "features"] == len(X)
    assert traced(p, "assign", X)[1].keys() >= {"steps" if n_cuts <= 15 else "features"}
    assert np.array_equal(p.contains(X), in_margin[order] == 0)


@pytest.mark.parametrize("weight", [1.0, -0.3, 1e-300, 1e300])
@pytest.mark.parametrize(
    "places", [[0.7], [-1e-45, 0, 1e-42], [-3.4e38, 1, 3.5e38], np.linspace(-1, 1, 7)], ids=str
)
def test_one_float32_feature_beside_each_edge(weight, places):
    cuts = np.unique([min(max(float(place) * weight, -1e308), 1e308) for place in places])
    cuts = cuts[np.append(True, np.diff(cuts / 2) > 1e-320)]
    margin = max(np.diff(cuts / 8).min(initial=abs(weight)), 5e-324)
    p = Partition([weight], [-np.inf, *cuts, np.inf], np.arange(len(cuts) + 1, dtype=np.uint8), margin)
    largest = np.finfo(np.float32).max
    with np.errstate(all="ignore"):
        edges = np.concatenate([cuts, cuts - margin, cuts + margin]) / weight
    near = np.append(edges, [0, -largest, largest]).clip(-largest, largest).astype(np.float32)
    near = np.concatenate([near, np.nextafter(near, largest), np.nextafter(near, -largest)])
    cells, inside = in_fractions(p, near[:, None])
    X = np.resize(near, N_ROWS)
    found, paths = traced(p, "predict", X)
    assert np.array_equal(found, np.resize(cells, N_ROWS)) and paths["steps"] == N_ROWS
    assert np.array_equal(p.assign(X), found)
    assert np.array_equal(p.contains(X), np.resize(inside, N_ROWS))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("d", [1, 2, 5, 19])
@pytest.mark.parametrize("value", [3e38, -1e30, 1e-44, 1e5, np.inf, np.nan])
def test_an_extreme_value_changes_only_its_own_row(dtype, d, value):
    p, X, *_ = scattered(dtype, d, 1, 3)
    p, X, rows = replaced(p), X.copy(), [0, 700, N_ROWS - 1]
    expected = [p.assign(X), p.contains(X)]
    X[rows, [0, d // 2, d - 1]] = value
    expected[0][rows], expected[1][rows] = in_fractions(p, X[rows]) if np.isfinite(value) else (-1, False)
    assert np.array_equal(p.assign(X, nan_policy="propagate"), expected[0])
    assert np.array_equal(p.assign(np.asfortranarray(X), nan_policy="propagate"), expected[0])
    assert np.array_equal(p.contains(X, nan_policy="propagate"), expected[1])
    labels = np.append(p.labels, 255)[expected[0]]
    assert np.array_equal(p.predict(X, nan_policy="propagate", fill_value=255), labels)
    counts = np.bincount(expected[0][expected[0] >= 0], minlength=4)
    assert np.array_equal(p.count(X, nan_policy="propagate"), counts)


@pytest.mark.parametrize("size", [1e-300, 1e-44, 1e-38, 1e-30, 1e29, 1e37, 1e39, 1e300])
@pytest.mark.parametrize("d", [2, 20])
def test_data_near_the_ends_of_float32s_range(size, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(N_ROWS, d)) * size
    hard = np.arange(0, N_ROWS, 300)
    p = through_rows(rng, rng.normal(size=(1, d)), X[hard], 5)
    check(p, X, hard, *in_fractions(p, X[hard]))


@pytest.mark.parametrize("offset", [10.0, 1e3, 1e4, 1e5, 1e6, 1e9])
def test_an_offset_that_wears_the_filter_down_and_then_ends(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 2))
    X[:20_000] += offset
    p = Partition([0.6, -0.6], np.linspace(-2, 2, 9), np.arange(8), 0.01)
    for rows in (X, X.astype(np.float32)):
        found, paths = traced(p, "assign", rows)
        assert np.array_equal(found, reference.assign(p, rows))
        assert paths["pairs"] > 20_000 and (offset < 1e6 or paths["float64"] > 10_000)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_network_reads_integers_as_it_reads_float64(dtype, d):
    p, X, *_ = scattered(dtype, d, 1, 3)
    net = build_network(replaced(p))
    assert np.array_equal(net(X), net(X.astype(float))) and net(X).dtype == np.float64
    assert np.array_equal(net.predict(X), net.predict(X.astype(float)))


def test_integer_rows_too_long_for_a_block():
    X = np.random.default_rng(0).integers(-1, 2, (9, 600_000), np.int8)
    p = Partition(np.ones(X.shape[1]), [-np.inf, 0, np.inf], [0, 1], 0.1)
    assert np.array_equal(p.assign(X), X.sum(axis=1) >= 0)
