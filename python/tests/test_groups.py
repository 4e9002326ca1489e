"""Groups whose rows or columns depend on each other get what a fit of their own gives."""

import linreg
import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("n, d, k", [(5, 24, 1), (6, 20, 40), (20, 17, 2), (20, 4, 300)])
@pytest.mark.parametrize("alpha, intercept", [(0, True), (0, False), (0.5, True)])
def test_each_group_has_the_rank_and_the_fit_of_its_rows(n, d, k, alpha, intercept):
    random = np.random.default_rng(n)
    x = random.normal(size=(7, n, d)) + 2
    x[1] = random.normal(size=(n, 2)) @ random.normal(size=(2, d))
    x[2, :, 0], x[2, :, 1] = 3, x[2, :, 2]
    x[3:, -1] = x[3:, 0]
    x[4, -1] *= 1 + 1e-7 * random.normal(size=d)
    x[5, 1] *= 1e5
    x[6] = np.eye(d)[random.integers(d, size=n)]
    y, weights = random.normal(size=(7, n, k)) + 1e3, random.uniform(0.5, 2, (7, n))
    weights[:, 2] = 0
    options = {"alpha": alpha, "fit_intercept": intercept}
    got = linreg.fit_groups(
        x.reshape(-1, d), y.reshape(-1, k), np.repeat(np.arange(7), n), sample_weight=weights.ravel(), **options
    )
    for group, rows in enumerate(zip(x, y, weights)):
        wanted, peaks = linreg.Ridge(**options).fit(*rows), np.abs(rows[0]).max(axis=0)
        allowed = 1e-11 * max(np.abs(wanted.coef_ * peaks).max(), np.abs(rows[1]).max())
        assert got.ranks[group] == wanted.rank_
        assert_allclose(got.coefficients[group] * peaks, wanted.coef_.reshape(k, d) * peaks, rtol=0, atol=allowed)
        assert_allclose(got.intercepts[group], wanted.intercept_, rtol=0, atol=allowed)


def test_a_bad_value_among_many_targets_fails_its_group_alone():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(15, 20)), random.normal(size=(15, 40))
    y[0, 7], y[9, 39] = np.nan, np.inf
    assert list(linreg.fit_groups(x, y, np.arange(15) // 5).statuses) == ["bad_data", "bad_data", "rank_deficient"]
