"""Newey-West errors, two-way clusters, joint tests and rolling fits, against statsmodels."""

import os
import pickle
from pathlib import Path

import linreg
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.regression.rolling import RollingOLS
from statsmodels.stats.stattools import durbin_watson

REAL = Path(os.environ.get("LINREG_TEST_DATA", "absent")) / "real"
FILES = {
    "Advertising.csv": ("Sales", {"index_col": 0}),
    "airquality.csv": ("Ozone", {"index_col": 0}),
    "diabetes.tsv": ("Y", {"sep": "\t"}),
    "housing.csv": ("median_house_value", {}),
    "mtcars.csv": ("mpg", {"index_col": 0}),
    "winequality-red.csv": ("quality", {"sep": ";"}),
}


def read(name):
    if name == "generated":
        random = np.random.default_rng(0)
        x = pd.DataFrame(random.normal(size=(300, 3)) + 2, columns=["size", "log(age)", "zone[T.b c]"])
        return x, x.sum(axis=1) + random.normal(size=300).cumsum() / 5
    if not (REAL / name).exists():
        pytest.skip("point LINREG_TEST_DATA at the reference data")
    target, form = FILES[name]
    frame = pd.read_csv(REAL / name, **form).dropna().select_dtypes("number").reset_index(drop=True)
    return frame.drop(columns=target), frame[target]


@pytest.mark.parametrize("name", ["generated", *FILES])
@pytest.mark.parametrize("lags", [None, 12])
def test_newey_west_and_joint_tests_match_statsmodels(name, lags):
    x, y = read(name)
    weights = np.linspace(1, 3, len(x)) if lags else np.ones(len(x))
    summary = linreg.LinearRegression(covariance="hac", lags=lags).fit(x, y, weights).summary()
    # Centred columns keep statsmodels' own rounding out of the eighth digit.
    model = sm.WLS(y, sm.add_constant(x - x.mean(), prepend=False), weights)
    wanted = model.fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": True}, use_t=True)
    assert_allclose(summary.std_errors, wanted.bse.iloc[:-1], rtol=1e-9)
    assert_allclose(summary.durbin_watson, durbin_watson(wanted.wresid), rtol=1e-9)
    matrix = np.eye(2, x.shape[1] + 1) - np.eye(2, x.shape[1] + 1, 1) / 2
    expected = wanted.f_test((matrix, [0.1, 0]))
    a, b, c = x.columns[:3]
    for test in summary.test(matrix, [0.1, 0]), summary.test(f"{a} - {b} / 2 = 0.1, `{b}` = 0.5 * {c}"):
        assert_allclose([test.f_statistic, test.p_value], [expected.fvalue, expected.pvalue], rtol=1e-8)
        assert (test.df_numerator, test.df_denominator) == (expected.df_num, expected.df_denom)


@pytest.mark.parametrize("name", ["generated", "diabetes.tsv", "housing.csv"])
def test_two_way_clusters_match_statsmodels_with_the_correction_of_fixest(name):
    x, y = read(name)
    ways = pd.DataFrame({"a": x.iloc[:, 0].round(1).astype(str), "b": np.arange(len(x)) % 17})
    codes = [ways["a"].factorize()[0], ways["b"].to_numpy()]
    fit = sm.OLS(y, sm.add_constant(x - x.mean())).fit()
    plain = sm.stats.sandwich_covariance.cov_cluster_2groups(fit, *codes, use_correction=False)[0]
    wanted = np.sqrt(np.diag(plain)[1:] * 17 / 16 * (len(x) - 1) / fit.df_resid)
    forms = ways, pl.DataFrame(ways.to_dict("list")), np.column_stack(codes), codes, ways.to_numpy().tolist()
    for clusters in forms:
        summary = linreg.LinearRegression(covariance="cluster").fit(x, y, clusters=clusters).summary()
        assert_allclose(summary.std_errors, wanted, rtol=1e-9)
        assert summary.df_test == 16 and "two-way" in str(summary)


@pytest.mark.parametrize("name", ["generated", "Advertising.csv", "airquality.csv", "diabetes.tsv"])
def test_rolling_fits_match_statsmodels(name):
    x, y = read(name)
    fits = linreg.fit_rolling(x, y, 50, statistics=True)
    wanted = RollingOLS(y, sm.add_constant(x - x.mean()), 50).fit(method="lstsq", reset=1)
    assert_allclose(fits.coefficients, wanted.params.iloc[:, 1:], rtol=1e-8)
    assert_allclose(fits.std_errors, wanted.bse.iloc[:, 1:], rtol=1e-8)
    assert_allclose(fits.r_squared, wanted.rsquared, rtol=1e-8)
    assert list(fits.statuses[48:50]) == ["empty", "ok"] and list(fits.rows[48:50]) == [0, 50]


def test_rolling_fits_take_labels_targets_and_a_mask():
    x, y = (values.to_numpy() for values in read("generated"))
    targets, labels, keep = np.column_stack([y, -y]), np.array(["a", "b"] * 150), np.arange(300) % 7 != 0
    fits = linreg.fit_rolling(x, targets, 10, expanding=True, step=2, labels=labels, mask=keep, alpha=0.5)
    wanted = linreg.Ridge(0.5).fit(x, targets, mask=keep & (labels == "b"))
    assert_allclose(fits.coefficients[-1], wanted.coef_, rtol=1e-11)
    assert np.isnan(fits.intercepts[-3]).all() and fits.std_errors is None
    with pytest.raises(ValueError, match="window must be an integer"):
        linreg.fit_rolling(x, y, 2.5)


def test_what_cannot_be_honoured_is_refused():
    x, y = read("generated")
    with pytest.raises(ValueError, match="lags are given"):
        linreg.LinearRegression(lags=3).fit(x, y)
    with pytest.raises(ValueError, match="keeps no rows"):
        linreg.LinearRegression(durbin_watson=True).partial_fit(x, y)
    with pytest.raises(ValueError, match="not 3"):
        linreg.LinearRegression(covariance="cluster").fit(x, y, clusters=x)
    summary = pickle.loads(pickle.dumps(linreg.LinearRegression().fit(x, y).summary()))
    assert summary.durbin_watson is None and summary.lags is None
    with pytest.raises(ValueError, match='nearest is "log.age."'):
        summary.test("log(agee) = 0")
    with pytest.raises(ValueError, match="2 values"):
        summary.test([1, 0, 0], [1, 2])
