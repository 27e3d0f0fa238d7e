"""Random networks, and rows at the very edge of their support, where the error is worst."""

import warnings

import numpy as np

import sepcore
from sepcore._model.network import assemble, parts_of

AWKWARD_TEXT = ['say "hi"', "*/ int x; /*", "two\nlines", "back\\", "??/", "naïve ☃", "%s $name", "007", ""]


def random_partition(rng, n_axes):
    margin = 10.0 ** rng.uniform(-6, 0, n_axes)
    shape = tuple(rng.integers(1, 40 if n_axes == 1 else 7, n_axes))
    n_features = n_axes + rng.integers(0, 4)
    directions = np.linalg.qr(rng.standard_normal((n_features, n_axes)))[0].T
    projections = directions * 10.0 ** rng.uniform(-1, 1, (n_axes, 1))
    boundaries = []
    for k, delta in zip(shape, margin, strict=True):
        widths = delta * (2 + 10.0 ** rng.uniform(-1.5, rng.choice([0, 1, 3]), k))
        edges = np.append(0, np.cumsum(widths)) + delta * rng.choice([0, -10, 1e3, 1e5])
        edges[0], edges[-1] = rng.choice([edges[0], -np.inf]), rng.choice([edges[-1], np.inf])
        boundaries.append(edges)
    n_classes = rng.choice([1, 2, 3, 10, 40])
    labels = rng.integers(n_classes, size=shape)
    return sepcore.Partition(projections, boundaries, labels, margin, classes=np.arange(n_classes))


def random_network(seed):
    rng = np.random.default_rng(seed)
    p = random_partition(rng, rng.choice([1, 1, 2, 3]))
    n_classes, size = len(p.classes), 10.0 ** rng.uniform(-3, 3)
    codes = [
        None,
        None,
        np.arange(n_classes)[:, None] * size,
        (rng.standard_normal((n_classes, 3)) + rng.choice([0, 100])) * size,
    ][rng.integers(4)]
    epsilon = rng.choice([None, 0.5, 1e-2, 1e-6, 1e-10])
    net = sepcore.build_network(p, epsilon, codes=codes, scale=str(rng.choice(["paper", "tight"])))
    if rng.random() < 0.5:
        return net
    # Any scales at all, as a model file may hold.
    axis_scales = [stage.scale * 10.0 ** rng.uniform(-1, 0.5) for stage in parts_of(net).axes]
    return assemble(p, net.epsilon, codes, axis_scales, net.scale * 10.0 ** rng.uniform(-2, 2))


def edge_rows(p, dtype, n_rows=600, seed=0):
    """Rows of `dtype` in the support, most of them within a few roundings of its edge on every axis."""
    rng = np.random.default_rng(seed)
    wanted = np.empty((n_rows, len(p.shape)))
    for axis, (edges, margin) in enumerate(zip(p.boundaries, p.margin, strict=True)):
        finite = np.append(edges[np.isfinite(edges)], [] if np.isfinite(edges).any() else [0.0])
        edges = np.clip(edges, finite[0] - 10 * margin, finite[-1] + 10 * margin)
        interval, upper = rng.integers(len(edges) - 1, size=n_rows), rng.integers(2, size=n_rows)
        edge = edges[interval + upper]
        inside = np.finfo(dtype).eps * (np.abs(edge) + margin) * 10.0 ** rng.uniform(-1, 2, n_rows)
        inside[::8] = (np.diff(edges)[interval[::8]] - 2 * margin) * rng.random(len(inside[::8]))
        wanted[:, axis] = edge + (margin + inside) * (1 - 2 * upper)
    inverse = np.linalg.pinv(p.projections)
    noise = rng.standard_normal((n_rows, len(inverse))) * np.abs(wanted).min()
    X = (noise + (wanted - noise @ p.projections.T) @ inverse.T).astype(dtype)
    return X[p.contains(X)]


def wanted_outputs(net, X):
    codes = np.eye(len(net.partition.classes)) if net.codes is None else net.codes
    return codes[np.searchsorted(net.partition.classes, net.partition.predict(X))]


def worst_error(net, X, outputs):
    return np.abs(outputs.astype(np.float64) - wanted_outputs(net, X)).max(initial=0)


def quietly(export, *arguments, **options):
    """Export whether or not the precision is proven: the bound must be true either way."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this float.. export")
        return export(*arguments, **options)


def run_onnx(path, X):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: X})[0]
