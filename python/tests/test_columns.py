"""Dates, durations and categories are refused by name, and predictions keep the digits of the target."""

import datetime

import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import ESTIMATORS, calls_with_features, calls_with_targets, data
from sklearn.metrics import r2_score

N = 24
X, Y, _ = data(N, 2)
STEPS = np.arange(1, N + 1)
DATES = pd.Series(np.datetime64("2024-01-01", "ns") + STEPS * np.timedelta64(1, "D"))
DURATIONS = pd.Series(STEPS.astype("m8[ns]"))


def assert_refused(table, column, kind, place="'b'"):
    """`table` holds `column` as its second. The column alone is tried as y and as the weights."""
    plain = type(table)({"a": X[:, 0], "b": X[:, 1]}) if place == "'b'" else X
    for call in calls_with_features(plain, Y):
        with pytest.raises(ValueError, match=f"column {place} of X holds {kind}"):
            call(table)
    for call in calls_with_targets(plain, Y):
        with pytest.raises(ValueError, match=f"column {place} of [Xx] holds {kind}"):
            call(table, Y)
        with pytest.raises(ValueError, match=f"y holds {kind}"):
            call(plain, column)
        with pytest.raises(ValueError, match=f"sample_weight holds {kind}"):
            call(plain, Y, sample_weight=column)


@pytest.mark.parametrize(
    "column, kind",
    [
        (DATES, "dates"),
        (DATES.where(STEPS > 1), "dates"),
        (DATES.dt.tz_localize("UTC"), "dates"),
        (DATES.dt.to_period("D"), "dates"),
        (DATES.dt.to_period("D").astype(object), "dates"),
        (DATES.dt.date, "dates"),
        (DATES.astype(object), "dates"),
        (DATES.astype(pd.SparseDtype("M8[ns]")), "dates"),
        (DURATIONS, "dates, times or durations"),
        (pd.Series([*X[1:, 0], pd.NaT]), "dates"),
        (pd.Series(STEPS % 3 + 1, dtype="category"), "categories"),
        (pd.Series(STEPS % 3 + 0.5, dtype="category"), "categories"),
    ],
)
def test_pandas_columns_that_are_no_quantities_are_refused(column, kind):
    assert_refused(pd.DataFrame({"a": X[:, 0], "b": column}), column, kind)


@pytest.mark.parametrize("name", ["Date", "Datetime", "Duration", "Time", "Categorical", "Enum"])
def test_polars_columns_that_are_no_quantities_are_refused(name):
    pl = pytest.importorskip("polars")
    if name in ("Categorical", "Enum"):
        dtype = pl.Categorical if name == "Categorical" else pl.Enum(["1", "2"])
        column, kind = pl.Series(["1", "2"] * (N // 2), dtype=dtype), "categories"
    else:
        column, kind = pl.Series(STEPS).cast(getattr(pl, name)), "dates"
    assert_refused(pl.DataFrame({"a": X[:, 0], "b": column}), column, kind)


@pytest.mark.parametrize(
    "column", [DATES.to_numpy(), DURATIONS.to_numpy(), [datetime.timedelta(int(step)) for step in STEPS]]
)
def test_times_in_arrays_and_lists_are_refused(column):
    for first in (X[:, 0], STEPS.tolist()):
        rows = [list(row) for row in zip(first, column)]
        assert_refused(rows, list(column), "dates", place="1")
        assert_refused(np.array(rows, object), np.fromiter(column, object), "dates", place="1")
    assert_refused(np.column_stack([column, column]), np.asarray(column), "dates", place="0")


def test_rows_and_records_hide_no_dates_and_no_masks():
    for x in ([X[0], DATES.to_numpy()[:2]] * (N // 2), np.zeros((N, 1), [("start", "M8[s]")])):
        with pytest.raises(ValueError, match="X holds dates"):
            linreg.Ridge().fit(x, Y)
    with pytest.raises(ValueError, match="X has masked values"):
        linreg.Ridge().fit(list(np.ma.masked_less(X, 2)), Y)
    with pytest.raises(ValueError, match="y has masked values"):
        linreg.Ridge().fit(X, Y).score(X, np.ma.masked_greater(Y, Y.mean()))


def test_a_duration_is_no_weight_and_no_coefficient():
    with pytest.raises(ValueError, match="sample_weight holds dates"):
        linreg.Ridge().fit(X, Y, np.timedelta64(1, "ns"))
    with pytest.raises(ValueError, match="coef holds dates"):
        linreg.gradient(X, Y, DURATIONS.to_numpy()[:2])


def test_numbers_of_any_type_and_name_are_fitted():
    table = pd.DataFrame({"detach": pd.array(STEPS, "Int64"), "date": STEPS % 3 == 0, "type": X[:, 0].astype(object)})
    wanted = linreg.LinearRegression().fit(table.to_numpy(float), Y).coef_
    assert_allclose(linreg.LinearRegression().fit(table, pd.Series(Y, name="time")).coef_, wanted)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("x_type", [np.float32, np.float64])
@pytest.mark.parametrize("y_type", [np.float32, np.float64])
def test_predictions_have_the_wider_type(kind, x_type, y_type):
    assert kind().fit(X, Y.astype(y_type)).predict(X.astype(x_type)).dtype == np.result_type(x_type, y_type)


def test_single_features_do_not_round_a_large_target():
    x, y, _ = data()
    x, y = x.astype(np.float32), y + 2e9
    for model in [*(kind() for kind in ESTIMATORS), linreg.RidgeCV(cv=3, scoring="neg_mean_absolute_error")]:
        wanted = x.astype(float) @ model.fit(x, y).coef_ + model.intercept_
        assert_allclose(model.predict(x), wanted, rtol=1e-14)
        assert_allclose(model.score(x, y), r2_score(y, wanted), rtol=1e-6)
    model = linreg.LinearRegression().fit(x, y)
    assert_allclose(model.predict_interval(x), model.predict_interval(x.astype(float)), rtol=1e-14)
    assert_allclose(model.diagnose(x, y)[0], y - model.predict(x), atol=1e-6)


def test_a_stream_predicts_in_the_widest_type_of_its_targets():
    x, model = X.astype(np.float32), linreg.LinearRegression()
    types = [model.partial_fit(x, Y.astype(dtype)).predict(x).dtype for dtype in ("f4", "f8", "f4")]
    assert types == ["f4", "f8", "f8"]
