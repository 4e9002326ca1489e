"""A signal stops a long call from inside the C++ core."""

import signal

import linreg
import numpy as np
import pytest


class Stop(Exception):
    pass


@pytest.fixture
def alarm():
    """Raises Stop at the third run of its handler. Python runs it once, late, unless the call itself lets it in."""
    runs = []

    def handle(*_):
        runs.append(None)
        if len(runs) == 3:
            raise Stop

    before = signal.signal(signal.SIGALRM, handle)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def repeated_rows(n, d):
    """As many rows as take minutes, in the memory of a few."""
    values = np.random.default_rng(0).normal(size=n + d)
    return np.lib.stride_tricks.sliding_window_view(values, d)[:n], values[d:]


@pytest.mark.parametrize(
    "estimator",
    [
        linreg.LinearRegression(),
        linreg.Ridge(),
        linreg.RidgeCV(),
        linreg.RidgeCV(cv=3),
        linreg.DescentRegressor(learning_rate=1e-9, max_iter=10**9),
    ],
    ids=repr,
)
@pytest.mark.parametrize("d", [500, 1500])
def test_a_long_fit_stops_and_leaves_the_estimator_unfitted(alarm, estimator, d):
    x, y = repeated_rows(4 * 10**9 // d**2 * 500, d)
    alarm()
    with pytest.raises(Stop):
        estimator.fit(x, y)
    assert not [name for name in vars(estimator) if name.endswith("_")]
