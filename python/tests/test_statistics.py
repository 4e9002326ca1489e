"""Statistics that must not mislead. The C++ suites hold the formulas; these check what Python passes and shows."""

import linreg
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import data
from scipy import stats

X, Y, _ = data()
N, D = X.shape
WEIGHTS = 1.0 + np.arange(N) % 3


def test_few_clusters_are_tested_by_students_t():
    summary = linreg.LinearRegression(covariance="cluster").fit(X, Y, clusters=np.arange(N) % 7).summary()
    assert summary.df_test == 6
    assert_allclose(summary.p_values, 2 * stats.t.sf(abs(summary.t_values), 6), rtol=1e-9)


def test_a_column_of_ones_counts_as_an_intercept():
    got = linreg.LinearRegression(fit_intercept=False).fit(np.c_[X, np.ones(N)], Y).summary()
    wanted = linreg.LinearRegression().fit(X, Y).summary()
    assert got.has_constant
    assert_allclose([got.r_squared, got.f_statistic], [wanted.r_squared, wanted.f_statistic], rtol=1e-9)


def test_prediction_intervals_do_not_depend_on_the_unit_of_the_weights():
    ones, thousands = (linreg.LinearRegression().fit(X, Y, unit * WEIGHTS) for unit in (1, 1000))
    assert_allclose(ones.predict_interval(X), thousands.predict_interval(X), rtol=1e-9)
    assert_allclose(ones.predict_interval(X), ones.predict_interval(X, sample_weight=np.full(N, WEIGHTS.mean())))
    light, heavy = (np.diff(ones.predict_interval(X, sample_weight=np.full(N, s)), axis=0) for s in (0.1, 10))
    assert (light > 2 * heavy).all()
    with pytest.raises(ValueError, match="positive weight"):
        ones.predict_interval(X, sample_weight=WEIGHTS - 1)


def test_the_table_says_why_a_value_is_nan_and_counts_rows_of_weight_zero():
    summary = linreg.LinearRegression().fit(np.c_[X, X[:, 0]], Y, WEIGHTS - 1).summary()
    assert np.isnan(summary.std_errors[[0, D]]).all()
    assert summary.rows_of_weight_zero == np.sum(WEIGHTS == 1)
    (reason,) = summary.reasons
    assert "depend on each other" in reason
    assert reason in str(summary)
    assert f"{summary.rows_of_weight_zero} more left out" in str(summary)


def test_an_intercept_alone_is_the_mean():
    nothing = np.empty((N, 0))
    model = linreg.LinearRegression(allow_no_features=True).fit(nothing, Y)
    assert_allclose(model.predict(nothing), np.full(N, Y.mean()))
    assert_allclose(model.summary().intercept_std_error, stats.sem(Y))
