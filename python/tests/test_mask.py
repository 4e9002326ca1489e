import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import ESTIMATORS, calls_with_targets, data
from sklearn.model_selection import KFold


def spoiled():
    """X, y and weights with rubbish in every fourth row; the mask; and the three without those rows."""
    arrays, keep = data(), np.arange(120) % 4 > 0
    kept = [values[keep] for values in arrays]
    for values, rubbish in zip(arrays, (np.nan, np.inf, np.nan)):
        values[~keep] = rubbish
    return arrays, keep, kept


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_fits_and_scores_the_rows_kept(kind):
    arrays, keep, kept = spoiled()
    got, wanted = kind().fit(*arrays, mask=keep), kind().fit(*kept)
    assert_allclose([*got.coef_, got.intercept_], [*wanted.coef_, wanted.intercept_])
    assert_allclose(got.score(*arrays, mask=keep), wanted.score(*kept))


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"cv": KFold(3), "scoring": "neg_mean_absolute_error"}])
def test_a_ridge_search_scores_the_rows_kept(options):
    arrays, keep, kept = spoiled()
    got = linreg.RidgeCV(**options).fit(*arrays, mask=keep)
    assert_allclose(got.scores_, linreg.RidgeCV(**options).fit(*kept).scores_)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_fold_with_no_row_kept_is_passed_over(scoring):
    x, y, _ = data()
    got = linreg.RidgeCV(cv=4, scoring=scoring).fit(x, y, mask=np.arange(120) >= 30)
    assert_allclose(got.scores_, linreg.RidgeCV(cv=3).fit(x[30:], y[30:]).scores_)


def test_the_other_calls_take_the_rows_kept():
    (x, y, weights), keep, kept = spoiled()
    wanted = linreg.LinearRegression().fit(*kept)
    streamed = linreg.LinearRegression().partial_fit(x, y, weights, mask=keep.tolist())
    assert_allclose(streamed.summary().std_errors, wanted.summary().std_errors)
    residuals, leverages = wanted.diagnose(x, y, weights, mask=pd.Series(keep))
    assert_allclose([residuals[keep], leverages[keep]], wanted.diagnose(*kept))
    assert np.isnan(residuals[~keep]).all() and not leverages[~keep].any()
    slope = linreg.gradient(x[::-1], y[::-1], np.ones(5), sample_weight=weights[::-1], mask=keep[::-1])
    assert_allclose(slope.coef, linreg.gradient(*kept[:2], np.ones(5), sample_weight=kept[2]).coef)
    labels = np.arange(120) % 3
    groups = linreg.fit_groups(x, y, labels, mask=keep)
    assert_allclose(groups.coefficients, linreg.fit_groups(*kept[:2], labels[keep]).coefficients)
    each = linreg.Ridge([1, 2]).fit(x, np.c_[y, y], mask=keep)
    assert_allclose(each.coef_[1], linreg.Ridge(2).fit(*kept[:2]).coef_)


def test_every_call_refuses_a_mask_that_is_not_one_bool_for_each_row_in_order():
    x, y, _ = data()
    keep = np.ones(120, bool)
    bad = [
        (np.arange(120), "True for each row to keep"),
        (pd.array([None, *keep[1:]], "boolean"), "True for each row to keep"),
        (np.ma.array(keep, mask=keep), "masked values"),
        (keep[1:], "120 rows"),
        (pd.Series(keep)[::-1], "another order"),
    ]
    for call in calls_with_targets(x, y):
        for mask, message in bad:
            with pytest.raises(ValueError, match=message):
                call(x, pd.Series(y), mask=mask)
