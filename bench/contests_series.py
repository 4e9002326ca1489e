"""Newey-West errors and rolling fits. Their peers are slow, so give a few rows: `--n 1000000 --d 6`."""

from typing import Any

import linreg
import numpy as np
from contests import Calls, Contest, Shape, contest, optional, statsmodels

LAGS, WINDOW = 20, 252
polars, polars_ols = map(optional, ("polars", "polars_ols"))


@contest
def newey_west(shape: Shape) -> Contest:
    x, y, _ = shape.make()
    with_ones = np.column_stack([x, np.ones(len(x))])

    def by_numpy() -> Any:
        z = with_ones - np.append(x.mean(axis=0), 0)
        bread = np.linalg.inv(z.T @ z)
        u = z * (y - z @ (bread @ (z.T @ y)))[:, None]
        half = u.T @ u / 2 + sum((1 - lag / (LAGS + 1)) * (u[lag:].T @ u[:-lag]) for lag in range(1, LAGS + 1))
        return np.sqrt(np.diag(bread @ (half + half.T) @ bread)[:-1] * len(z) / (len(z) - z.shape[1]))

    model = linreg.LinearRegression(covariance="hac", lags=LAGS)
    calls: Calls = {"linreg": lambda: model.fit(x, y).summary().std_errors, "NumPy": by_numpy}
    if statsmodels:
        settings = {"maxlags": LAGS, "use_correction": True}
        calls["statsmodels"] = lambda: statsmodels.OLS(y, with_ones).fit(cov_type="HAC", cov_kwds=settings).bse[:-1]
    return calls, by_numpy()


@contest
def rolling(shape: Shape) -> Contest:
    """The error is that of the last window."""
    x, y, _ = shape.make()
    calls: Calls = {"linreg": lambda: linreg.fit_rolling(x, y, WINDOW).coefficients[-1]}
    if polars_ols:
        frame = polars.DataFrame(x).with_columns(y=y)
        columns = map(polars.col, frame.columns[:-1])
        fits = polars.col("y").least_squares.rolling_ols(
            *columns, window_size=WINDOW, add_intercept=True, mode="coefficients"
        )
        calls["polars-ols"] = lambda: np.array(list(frame.select(fits).item(-1, 0).values())[:-1])
    if not polars_ols or shape.slow_peers:
        peer = optional("statsmodels.regression.rolling").RollingOLS
        calls["statsmodels"] = lambda: peer(y, statsmodels.add_constant(x), WINDOW).fit(params_only=True).params[-1, 1:]
    last = x[-WINDOW:].astype(np.float64)
    return calls, np.linalg.lstsq(last - last.mean(axis=0), y[-WINDOW:])[0]
