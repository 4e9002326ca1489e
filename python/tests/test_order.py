"""Input whose labels and positions disagree is refused."""

import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import calls_with_features, calls_with_targets, data
from sklearn.model_selection import GroupKFold

N = 24
X, Y, WEIGHTS = data(N, 3, 2)
GROUPS = np.arange(N) % 4
SHUFFLE = np.random.default_rng(0).permutation(N)

INDEXES = [
    pd.RangeIndex(N),
    pd.Index([f"row {i}" for i in range(N)]),
    pd.Index(np.arange(N) // 2),
    pd.Index([np.nan, *range(1, N)]),
    pd.date_range("2024-01-01", periods=N, tz="UTC"),
    pd.MultiIndex.from_product([["a", "b"], range(N // 2)]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: f"{type(index).__name__} of {index.dtype}")
def test_rows_in_another_order_are_refused(index):
    x, y, weights = pd.DataFrame(X, index), pd.DataFrame(Y, index), pd.Series(WEIGHTS, index)
    for call in calls_with_targets(x, y):
        call(x, y, sample_weight=weights)
        with pytest.raises(ValueError, match="index of y has the labels of [Xx]'s in another order"):
            call(x, y.iloc[SHUFFLE])
        with pytest.raises(ValueError, match="index of sample_weight has the labels of [Xx]'s"):
            call(x, y, sample_weight=weights.iloc[SHUFFLE])
        with pytest.raises(ValueError, match="index of sample_weight has the labels of y's"):
            call(X, y, sample_weight=weights.iloc[SHUFFLE])
    labels = pd.Series(GROUPS, index).iloc[SHUFFLE]
    with pytest.raises(ValueError, match="index of labels"):
        linreg.fit_groups(x, y, labels)
    with pytest.raises(ValueError, match="index of clusters"):
        linreg.LinearRegression(covariance="cluster").fit(x, y, clusters=labels)
    with pytest.raises(ValueError, match="index of groups"):
        linreg.RidgeCV(cv=GroupKFold(2)).fit(x, y, groups=labels)
    with pytest.raises(ValueError, match="index of a mask in cv"):
        linreg.RidgeCV(cv=[(labels < 2, labels >= 2)]).fit(x, y)


def test_rows_with_other_labels_go_by_position():
    wanted = linreg.LinearRegression().fit(X, Y).coef_
    for index in (np.arange(N) + 1, SHUFFLE + N, INDEXES[1], INDEXES[4], INDEXES[5], np.arange(N, dtype=float)):
        assert_allclose(linreg.LinearRegression().fit(pd.DataFrame(X), pd.DataFrame(Y, index)).coef_, wanted)


@pytest.mark.parametrize("names", [[0, 1, 2], [2020, 2010, 2000], [0.5, 1.5, 2.5], [("a", 1), ("a", 2), ("b", 1)]])
def test_features_in_another_order_are_refused_whatever_their_names(names):
    x = pd.DataFrame(X, columns=pd.Index(names))
    swapped, stream = x.iloc[:, [0, 2, 1]], linreg.Ridge().partial_fit(X, Y).partial_fit(x, Y)
    model = linreg.LinearRegression().fit(x, Y)
    for call in calls_with_features(x, Y):
        assert_allclose(call(x), call(X))
        with pytest.raises(ValueError, match="X has the column names of the fitted X in another order"):
            call(swapped)
    for call in (model.score, model.diagnose, model.partial_fit, stream.partial_fit):
        with pytest.raises(ValueError, match="X has the column names of the fitted X in another order"):
            call(swapped, Y)
    assert_allclose(model.fit(swapped, Y).predict(swapped), model.fit(X, Y).predict(x))


@pytest.mark.parametrize("library, names", [("pandas", ["u", "v"]), ("pandas", [0, 1]), ("polars", ["u", "v"])])
def test_targets_in_another_order_are_refused(library, names):
    y = pytest.importorskip(library).DataFrame(dict(zip(names, Y.T)))
    for model in (linreg.Ridge().partial_fit(X, y), linreg.Ridge().partial_fit(X, Y).partial_fit(X, y)):
        rows = model.summary().rows
        for call in (model.partial_fit, model.score, model.diagnose):
            with pytest.raises(ValueError, match="y has the column names of the fitted y in another order"):
                call(X, y[names[::-1]])
        assert model.partial_fit(X, y).summary().rows == rows + N


def test_parameters_in_another_order_are_refused():
    x, y = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=list("uv"))
    coef, each = pd.DataFrame(X[:2], y.columns, x.columns), pd.Series([1.0, 2.0], y.columns)
    assert linreg.gradient(x, y, coef, each).loss == pytest.approx(linreg.gradient(X, Y, X[:2], [1, 2]).loss)
    for call in (
        lambda: linreg.gradient(x, y["u"], coef.loc["u"].iloc[::-1]),
        lambda: linreg.gradient(x, y, coef.iloc[::-1]),
        lambda: linreg.gradient(x, y, coef.iloc[:, ::-1]),
        lambda: linreg.gradient(x, y, coef, each.iloc[::-1]),
        lambda: linreg.Ridge(each.iloc[::-1]).fit(x, y),
    ):
        with pytest.raises(ValueError, match="in another order"):
            call()
