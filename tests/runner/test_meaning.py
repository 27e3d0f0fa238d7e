"""Column names, masks and units are never dropped in silence, whatever carries them."""

import collections

import numpy as np
import pytest

import sepcore

P = sepcore.Partition([1.0, 0.0], [-np.inf, 1, np.inf], ["lo", "hi"], 0.1, feature_names=["i", "q"])
QI = np.array([[5.0, 0.0], [0.0, 5.0]] * 4)
LABELS = ["lo", "hi"] * 4
MASKED = np.ma.masked_equal(QI, 5.0)


class Wrapper:
    def __init__(self, array, **attributes):
        self.array = array
        vars(self).update(attributes)

    def __dask_graph__(self):
        return None

    def __array__(self, dtype=None, copy=None):
        return self.array


class Subclass(np.ndarray):
    pass


def subclassed(array, **attributes):
    array = array.view(Subclass)
    vars(array).update(attributes)
    return array


def frame(names):
    return pytest.importorskip("pandas").DataFrame(QI, columns=names)


NAMED = {
    "dask": lambda names: pytest.importorskip("dask.dataframe").from_pandas(frame(names), npartitions=2),
    "as xarray": lambda names: Wrapper(
        QI, ndim=2, dims=("row", "c"), coords={"c": Wrapper(QI, values=np.array(names))}
    ),
    "columns": lambda names: Wrapper(QI, columns=names),
    "column_names": lambda names: Wrapper(QI, column_names=names),
    "interchange": lambda names: Wrapper(QI, __dataframe__=lambda: Wrapper(QI, column_names=lambda: names)),
    "subclass": lambda names: subclassed(QI, columns=names),
    "named tuples": lambda names: [*map(collections.namedtuple("Row", names)._make, QI.tolist())],
    "rows of a frame": lambda names: [row for _, row in frame(names).iterrows()],
}


@pytest.mark.parametrize("kind", NAMED)
def test_columns_are_matched_by_name(kind):
    assert P.predict(NAMED[kind](["q", "i"])).tolist() == LABELS
    assert sepcore.fit(NAMED[kind](["q", "i"]), LABELS).partition.feature_names == ("q", "i")
    with pytest.raises(ValueError, match="lacks"):
        P.predict(NAMED[kind](["a", "b"]))


def test_names_that_cannot_be_matched_are_refused():
    with pytest.raises(ValueError, match="do not all have"):
        P.predict(NAMED["named tuples"](["q", "i"]) + NAMED["named tuples"](["i", "q"]))
    with pytest.raises(TypeError, match="Wrapper"):
        P.predict(Wrapper(QI, columns=["index", "q", "i"]))
    with pytest.raises(TypeError, match="unnest"):
        P.predict(pytest.importorskip("polars").DataFrame(QI, ["q", "i"]).to_struct())


@pytest.mark.parametrize(
    "wrap",
    [
        Wrapper,
        list,
        lambda array: Wrapper(array, columns=["q", "i"]),
        lambda array: subclassed(array.data, mask=array.mask),
        lambda array: pytest.importorskip("dask.array").from_array(array, chunks=4),
    ],
)
def test_a_mask_is_found_inside_a_wrapper(wrap):
    with pytest.raises(ValueError, match="X has masked cells"):
        P.predict(wrap(MASKED))
    with pytest.raises(ValueError, match="y has masked cells"):
        sepcore.fit(QI, wrap(np.ma.masked_equal([0, 1] * 4, 1)))
    assert len(P.predict(wrap(np.ma.masked_equal(QI, 7.0)))) == len(QI)


@pytest.mark.parametrize(
    "X",
    [subclassed(QI, unit="mV"), Wrapper(QI, units="mV"), [subclassed(row, unit="mV") for row in QI]],
    ids=["as astropy", "as pint", "rows"],
)
def test_units_give_a_warning(X):
    with pytest.warns(UserWarning, match="X has the unit 'mV'"):
        assert P.predict(X).tolist() == LABELS[::-1]


def test_no_unit_gives_no_warning():
    assert P.predict(subclassed(QI, unit="")).tolist() == LABELS[::-1]


def test_iterators_are_read_as_lists():
    axes, labels = [[0, 1, 2], [5, 6, 7]], [["a", "b"], ["c", "d"]]
    expected = sepcore.Partition(np.eye(2), axes, labels, 0.1)
    assert sepcore.Partition(iter(np.eye(2)), iter(axes), iter(labels), iter([0.1, 0.1])) == expected
    assert sepcore.Partition(np.eye(2), map(iter, axes), labels, 0.1) == expected
    assert sepcore.Partition([1.0], iter(axes[0]), labels[0], 0.1).boundaries[0].tolist() == axes[0]
    with pytest.raises(ValueError, match="has 2 sequence"):
        sepcore.Partition([1.0], iter(axes), labels[0], 0.1)
