"""Distinct labels stay distinct, and missing ones are refused."""

import decimal

import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import data
from sklearn.model_selection import LeaveOneGroupOut

X, Y, _ = data(24, 2)
CODES = np.arange(24) % 3


def clustered(labels):
    return linreg.LinearRegression(covariance="cluster").fit(X, Y, clusters=labels).summary().std_errors


def validated(labels):
    return linreg.RidgeCV(cv=LeaveOneGroupOut()).fit(X, Y, groups=labels).scores_


def assert_missing(labels):
    for call in (clustered, validated, lambda labels: linreg.fit_groups(X, Y, labels)):
        with pytest.raises(ValueError, match="a label is missing in row 2 of"):
            call(labels)


def assert_distinct(labels, three):
    fits, wanted = linreg.fit_groups(X, Y, labels), linreg.fit_groups(X, Y, CODES)
    assert len(fits.labels) == 3
    order = [fits.labels.tolist().index(label) for label in three]
    assert_allclose(fits.coefficients[order], wanted.coefficients)
    assert_allclose(clustered(labels), clustered(CODES))
    assert_allclose(validated(labels), validated(CODES))


def as_objects(labels):
    return np.fromiter(labels, object)


@pytest.mark.parametrize("hold", [list, tuple, as_objects, lambda labels: pd.Series(as_objects(labels))])
@pytest.mark.parametrize(
    "three",
    [
        ["z", "nan", ""],
        [1, "1", b"1"],
        [1, "1.5", 1.5],
        [2**63, 2**63 + 1, -1],
        [2**63, 2**63 + 1, 1],
        [2**53, 2**53 + 1, 0.5],
        [10**30, 10**30 + 1, 0],
        ["a", "a\0", "b"],
        [("a", 1), ("a", "1"), ("b", 1)],
    ],
)
def test_distinct_labels_stay_distinct(three, hold):
    assert_distinct(hold(three * 8), three)


@pytest.mark.parametrize("dtype", ["uint64", "UInt64", "category"])
def test_large_typed_labels_stay_distinct(dtype):
    three = [2**63, 2**63 + 1, 1]
    assert_distinct(pd.Series(np.array(three * 8, np.uint64)).astype(dtype), three)


@pytest.mark.parametrize("three", [[3, 1, 2], ["b", "c", "a"], [0.5, 2, 1], np.array([3, 1, 2], "M8[ns]")])
def test_labels_come_back_sorted_in_their_own_type(three):
    for labels in (list(three) * 8, np.tile(three, 8)):
        found = linreg.fit_groups(X, Y, labels).labels
        assert found.dtype == np.asarray(three).dtype and np.array_equal(found, np.sort(three))


@pytest.mark.parametrize("hold", [list, as_objects])
@pytest.mark.parametrize("others", [["a", "b"], [1, 2]])
@pytest.mark.parametrize(
    "missing",
    [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), decimal.Decimal("nan"), np.ma.masked]
    + [("a", None)],
    ids=repr,
)
def test_a_missing_object_is_refused(missing, others, hold):
    assert_missing(hold([*others, missing] * 8))


@pytest.mark.parametrize("dtype", ["float", "Int64", "Float64", "string", "category", "M8[s]", "m8[s]"])
def test_a_missing_value_of_pandas_is_refused(dtype):
    assert_missing(pd.Series(CODES).astype(dtype).where(CODES < 2))


@pytest.mark.parametrize("dtype", [int, float, str, object])
def test_a_masked_label_is_refused(dtype):
    assert_missing(np.ma.array(CODES.astype(dtype), mask=CODES == 2))
    assert_distinct(np.ma.array(CODES.astype(dtype), mask=False), CODES[:3].astype(dtype).tolist())


def test_labels_of_polars():
    pl = pytest.importorskip("polars")
    for dtype in (pl.Int64, pl.Int128, pl.Float64, pl.String, pl.Date, pl.Boolean):
        assert_missing(pl.Series([0, 1, None] * 8).cast(dtype))
    assert_missing(pl.Series(["a", "b", None] * 8, dtype=pl.Categorical))
    for three, dtype in (([2**63, 2**63 + 1, 1], pl.UInt64), ([2**100, 2**100 + 1, 1], pl.Int128)):
        assert_distinct(pl.Series(three * 8, dtype=dtype), three)


def test_arrays_of_one_value_are_labels():
    assert_distinct([np.array(code) for code in CODES], [0, 1, 2])


def test_labels_have_one_dimension():
    for labels in (X, X.tolist()):
        with pytest.raises(ValueError, match="1 dimension"):
            linreg.fit_groups(X, Y, labels)
