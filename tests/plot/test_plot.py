"""What the plots draw, checked on the artists and on the rendered pixels."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

import sepcore
import sepcore.plot
from sepcore.plot._overview import overview


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(figsize=(8, 6), layout="constrained")).figure.add_subplot()


def drawn(ax, kind):
    return [artist for artist in ax.collections if type(artist) is kind]


def legend_colours(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {
        text.get_text(): handle.get_facecolor()[:3]
        for text, handle in pairs
        if hasattr(handle, "get_facecolor")
    }


def test_a_histogram_has_every_row_the_cuts_the_margins_and_the_outputs(ax):
    X, y, p = sepcore.make_separable(3000, shape=20, n_features=3, seed=0)
    network = sepcore.build_network(p)
    assert sepcore.plot.histogram(network, X, y, ax=ax) is ax
    (bars, margins), (cuts,) = drawn(ax, PolyCollection), drawn(ax, LineCollection)
    heights = np.array([np.ptp(path.vertices[:, 1]) for path in bars.get_paths()])
    colours = legend_colours(ax)
    assert len({colours[str(label)] for label in p.classes}) == 20
    for label in p.classes:
        assert heights[(bars.get_facecolors()[:, :3] == colours[str(label)]).all(axis=1)].sum() == sum(
            y == label
        )
    np.testing.assert_array_equal([line[0, 0] for line in cuts.get_segments()], p.boundaries[0])
    np.testing.assert_allclose([np.ptp(path.vertices[:, 0]) for path in margins.get_paths()], 0.2)
    z, output = ax.child_axes[0].collections[0].get_segments()[7].T
    a = p.projections[0]
    np.testing.assert_allclose(output, network(np.outer(z, a / (a @ a)))[:, 7], atol=1e-9)


@pytest.mark.parametrize("rows", [0, 500, 200_000])
def test_each_cell_shows_the_colour_of_its_label(ax, rows):
    X, y, p = sepcore.make_separable(rows, shape=(5, 4), seed=1)
    assert sepcore.plot.cells(p, X, y, ax=ax) is ax
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    # Whatever its depth, a tint differs from white in the direction of its colour.
    inks = 1 - np.array([legend_colours(ax)[str(label)] for label in p.classes])
    inks /= np.linalg.norm(inks, axis=1, keepdims=True)
    for cell, label in np.ndenumerate(p.labels):
        centre = [boundaries[i : i + 2].mean() for boundaries, i in zip(p.boundaries, cell, strict=True)]
        column, row = ax.transData.transform(centre).astype(int)
        ink = 1 - pixels[row - 3 : row + 4, column - 3 : column + 4].mean(axis=(0, 1))
        assert p.classes[np.argmax(inks @ ink)] == label


def test_wrong_labels_are_marked_where_they_lie(ax):
    p = sepcore.Partition(np.eye(2), [[0, 1, 2]] * 2, [["a", "b"], ["c", "d"]], 0.1, feature_names=["u", "v"])
    sepcore.plot.cells(
        p, pd.DataFrame({"v": [0.5, 1.5], "u": [0.5, 0.4]}), ["a", "z"], projections=(1, 0), ax=ax
    )
    assert ax.lines[0].get_xydata().tolist() == [[1.5, 0.4]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("z2 = v", "z1 = u")
    assert "z" in legend_colours(ax)


def test_pairs_has_a_panel_for_each_pair_and_each_projection(ax):
    X, y, p = sepcore.make_separable(200, shape=(2, 3, 2, 2), n_features=4, seed=0)
    assert sepcore.plot.pairs(p, X, y, ax=ax) is ax
    panels = [(panel.get_xlabel()[:2], panel.get_ylabel()[:2]) for panel in ax.child_axes]
    assert panels == [(f"z{i}", f"z{j}" if i < j else "") for j in range(1, 5) for i in range(1, j + 1)]


def test_users_text_is_drawn_as_text(ax):
    labels = ["$\\broken{$", "_hidden", "two\nlines"]
    p = sepcore.Partition([1.0], [0, 1, 2, 3], labels, 0.1, feature_names=["$\\frac$"])
    sepcore.plot.histogram(p, [0.5, 1.5], ax=ax).figure.savefig(io.BytesIO())
    assert list(legend_colours(ax))[:3] == ["$\\broken{$", "_hidden", "two\\nlines"]


def test_a_far_outlier_is_counted_and_does_not_squeeze_the_rest(ax, model):
    X = np.column_stack([np.append(np.linspace(0, 2500, 999), 1e12), np.zeros(1000)])
    sepcore.plot.histogram(model, X, ax=ax)
    assert ax.get_xlim()[1] < 3000
    assert "1 far out" in ax.get_xlabel()


@pytest.mark.parametrize("X", [None, [5.0], [5.0] * 9, [1.7e9, 1.7e9 + 1], [-1e300, 1e300]], ids=str)
def test_degenerate_data_is_in_view(ax, X):
    p = sepcore.Partition([1.0], [-np.inf, np.inf], ["only"], 1.0)
    sepcore.plot.histogram(sepcore.build_network(p), X, ax=ax).figure.savefig(io.BytesIO())
    low, high = ax.get_xlim()
    assert low < high
    assert all(low < x < high for x in X or [])


def test_bad_arguments(ax, model):
    with pytest.raises(ValueError, match="projection 1 does not exist"):
        sepcore.plot.cells(model, ax=ax)
    with pytest.raises(ValueError, match=r"y has shape \(1,\)"):
        sepcore.plot.histogram(model, np.zeros((2, 2)), ["A"], ax=ax)
    with pytest.raises(ValueError, match="row 0"):
        sepcore.plot.histogram(model, [[np.nan, 0]], ax=ax)
    with pytest.raises(TypeError, match="expected a Partition"):
        sepcore.plot.pairs("m.json", ax=ax)


@pytest.mark.parametrize("labelled", [False, True])
def test_without_labels_a_light_level_shows_beside_a_heavy_one(ax, labelled):
    p = sepcore.Partition([1.0], [-np.inf, 5, np.inf], [0, 1], margin=0.1)
    x = np.random.default_rng(0).normal(np.repeat([0, 10], [20_000, 50]))
    sepcore.plot.histogram(p, x, p.predict(x) if labelled else None, ax=ax)
    height_of_three_rows = (ax.transData + ax.transAxes.inverted()).transform([10, 3])[1]
    assert (height_of_three_rows > 0.1) != labelled


TRIANGLE = sepcore.Partition(
    [[1, 0], [0, 1], [1, -1]],
    [[-np.inf, 0, np.inf]] * 3,
    np.arange(8).reshape(2, 2, 2),
    0.05,
    feature_names=["ch1", "$ch2$"],
    units=["RFU", None],
    feature_range=[[-3, 3], [-2, 5]],
)


@pytest.mark.parametrize("model", [TRIANGLE, sepcore.Mixture([[0, 0], [4, 1], [0, 9]], 1.0, [0, 1, 2])])
def test_the_plane_shows_each_point_in_the_colour_of_its_label(ax, model):
    assert sepcore.plot.plane(model, ax=ax) is ax
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    inks = 1 - np.array([legend_colours(ax)[str(label)] for label in model.classes])
    inks /= np.linalg.norm(inks, axis=1, keepdims=True)
    places = ax.transAxes.transform(np.random.default_rng(0).uniform(0.02, 0.98, (300, 2)))
    seen = ((1 - pixels[tuple(places.astype(int).T[::-1])]) @ inks.T).argmax(axis=1)
    # The rest fall on a line, a margin or a name.
    assert np.mean(seen == model.predict(ax.transData.inverted().transform(places))) > 0.9


def test_the_plane_has_names_units_no_calls_and_every_row_of_a_rare_class(ax):
    rng = np.random.default_rng(0)
    X = np.vstack(
        [rng.normal([-9, -3], 0.3, (30_000, 2)), rng.normal([50, 9], 1, (9, 2)), [[0.01, 1], [9, 1e9]]]
    )
    table = pd.DataFrame({"$ch2$": X[:, 1], "ch1": X[:, 0]})
    sepcore.plot.plane(TRIANGLE, table, no_call=~TRIANGLE.contains(X), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title("right")) == (
        "ch1 (RFU)",
        "$ch2$",
        "1 far out, not shown",
    )
    assert ax.lines[0].get_xydata().tolist() == [[0.01, 1]]
    assert ax.get_legend().get_texts()[-1].get_text() == "no call (1)"
    assert (ax.collections[-1].get_offsets()[:, 0] > 40).sum() == 9 and ax.get_xlim()[1] > 50


@pytest.mark.parametrize(
    ("model", "title"),
    [
        (sepcore.build_network(TRIANGLE), "ch1 (RFU)"),
        (sepcore.Partition([1, 2], [0, 1, 2], [0, 1], 0.1), "x1"),
        (sepcore.Mixture([0, 2], 1.0, ["a", "b"], feature_names=["v"], units=["mV"]), "z1 = v (mV)"),
        (sepcore.Mixture([[0, 0], [1, 2]], 1.0, [0, 1], projections=np.eye(3)[:2]), "z1"),
    ],
)
def test_the_overview_suits_any_model(model, title):
    width = getattr(model, "partition", model).projections
    X = np.random.default_rng(0).normal(size=(20, 1 if width is None else width.shape[1]))
    (ax,) = overview(model, X, None, X[:, 0] > 0).axes
    assert ax.get_xlabel() == title
    assert ax.get_legend().get_texts()[-1].get_text() == f"no call ({(X[:, 0] > 0).sum()})"
