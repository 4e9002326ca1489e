"""Looks for cliffs: each feature beside its peer, over shapes, ranks and numbers of targets, in time and peak memory.

A line ends in CLIFF where linreg fails, is slower than the peer, or needs more than twice its memory. Each contestant
runs in a process of its own, so that the peak is its own.
"""

import argparse
import ctypes
import itertools
import multiprocessing
import os
import resource
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

# The peers' BLAS must choose its own best kernels, which it does as it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import linreg  # noqa: E402
import numpy as np  # noqa: E402
from scipy import sparse, special  # noqa: E402
from sklearn import linear_model  # noqa: E402

# Under these, a difference is the noise of a fresh process.
LEAST_SECONDS = 0.003
LEAST_MEGABYTES = 16
PENALTIES = np.logspace(-3, 5, 9)
GROUP_ROWS = 5

Fit = Callable[[Any, Any], Any]


class Feature(NamedTuple):
    ours: Fit
    peer: Fit
    takes_many_targets: bool = True


def estimators(name: str, many: bool = True, given: Fit = lambda x, y: (x, y), **options: Any) -> Feature:
    """One that has scikit-learn's name and options."""

    def of(module: Any) -> Fit:
        return lambda x, y: getattr(module, name)(**options).fit(*given(x, y))

    return Feature(of(linreg), of(linear_model), many)


def lstsq(x: Any, y: Any) -> Any:
    return np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(axis=0), rcond=None)[0]


def pinv(x: Any, y: Any) -> Any:
    """As statsmodels finds a fit and its errors."""
    inverse = np.linalg.pinv(x - x.mean(axis=-2, keepdims=True))
    return inverse, inverse @ y


def classical_errors(x: Any, y: Any) -> Any:
    inverse, w = pinv(x, y)
    df = max(1, len(x) - x.shape[1] - 1)
    errors = np.multiply.outer(np.linalg.norm(inverse, axis=1), np.linalg.norm(y - x @ w, axis=0) / df**0.5)
    # Rows that are all fitted exactly leave nothing to test.
    p = special.stdtr(df, -abs(w / errors)) if len(x) > x.shape[1] + 1 else np.full_like(w, np.nan)
    return p, w / errors, w - 2 * errors, w + 2 * errors


def robust_errors(x: Any, y: Any) -> Any:
    inverse, w = pinv(x, y)
    return inverse**2 @ (y - x @ w) ** 2


def in_chunks(x: Any, y: Any) -> Any:
    model = linreg.LinearRegression()
    for rows in zip(np.array_split(x, 4), np.array_split(y, 4)):
        model.partial_fit(*rows)
    return model.coef_


def for_each_target(module: Any) -> Fit:
    return lambda x, y: module.Ridge(np.logspace(-1, 2, y[0].size)).fit(x, y)


def stacked(values: Any) -> Any:
    count = len(values) // GROUP_ROWS
    return values[: count * GROUP_ROWS].reshape(count, GROUP_ROWS, -1)


def gradient(x: Any, y: Any) -> Any:
    return linreg.gradient(x, y, np.ones((*y.shape[1:], x.shape[1])), np.zeros(y.shape[1:]))


FEATURES = {
    "fit": Feature(lambda x, y: linreg.LinearRegression(statistics=False).fit(x, y), lstsq),
    "ridge": estimators("Ridge"),
    "ridge_for_each": Feature(for_each_target(linreg), for_each_target(linear_model)),
    "leave_one_out": estimators("RidgeCV", alphas=PENALTIES),
    "folds": estimators("RidgeCV", alphas=PENALTIES, cv=3),
    "classifier": estimators("RidgeClassifier", False, lambda x, y: (x, y > np.median(y))),
    "lasso": estimators("Lasso", False, alpha=0.1),
    "non_negative": estimators("LinearRegression", False, positive=True),
    "sparse": estimators("Ridge", False, lambda x, y: (sparse.csr_array(x * (x > np.quantile(x[0], 0.98))), y)),
    "summary": Feature(lambda x, y: linreg.LinearRegression(statistics=True).fit(x, y), classical_errors),
    "robust": Feature(lambda x, y: linreg.LinearRegression(covariance="hc0").fit(x, y), robust_errors, False),
    "stream": Feature(in_chunks, lstsq),
    "kept_factor": Feature(lambda x, y: linreg.Factorization(x).solve(y), pinv),
    "groups": Feature(
        lambda x, y: linreg.fit_groups(x, y, np.arange(len(x)) // GROUP_ROWS), lambda x, y: pinv(stacked(x), stacked(y))
    ),
    "gradient": Feature(gradient, lambda x, y: x.T @ (x @ np.ones((x.shape[1], *y.shape[1:])) - y)),
    "descent": Feature(
        lambda x, y: linreg.DescentRegressor(1.0).fit(x, y),
        linear_model.Ridge(solver="sparse_cg", tol=1e-10).fit,
        False,
    ),
}


def make(n: int, d: int, rank: str, k: int, dtype: str) -> tuple[Any, Any]:
    """`rank` is a share of the full one, and at least 1; or "repeated" for one repeated row and column, or "smooth"."""
    random = np.random.default_rng(0)
    if rank == "smooth":
        x = np.exp(-(((random.random((n, 1)) - np.linspace(0, 1, d)) / 0.1) ** 2))
    elif rank == "repeated" or float(rank) >= 1:
        x = random.normal(size=(n, d))
    else:
        inner = max(1, round(float(rank) * min(n, d)))
        x = random.normal(size=(n, inner)) @ random.normal(size=(inner, d)) / inner**0.5
    x = (x + random.uniform(-3, 3, d)) * 10 ** random.uniform(-1, 1, d)
    if rank == "repeated":
        x[-1], x[:, -1] = x[0], x[:, 0]
    y = x @ random.normal(size=(d, k)) / d**0.5 + random.normal(size=(n, k))
    return x.astype(dtype), (y[:, 0] if k == 1 else y).astype(dtype)


def run(fit: Fit, x: Any, y: Any, results: Connection) -> None:
    """Sends the seconds and the megabytes, or what went wrong."""
    warnings.simplefilter("ignore")
    try:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        times: list[float] = []
        while len(times) < 2 and sum(times) < 0.1:  # A short first call is mostly the loading of code.
            start = time.process_time()
            fit(x, y)
            times.append(time.process_time() - start)
        results.send((min(times), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024))
    except Exception as error:
        results.send(f"{type(error).__name__}: {str(error)[:60]}")


def measure(fit: Fit, x: Any, y: Any, limit: float) -> tuple[float, float] | str:
    # Freed memory that this process still holds would serve the child without raising its peak.
    ctypes.CDLL(None).malloc_trim(0)
    context = multiprocessing.get_context("fork")
    received, sent = context.Pipe(duplex=False)
    child = context.Process(target=run, args=(fit, x, y, sent))
    child.start()
    sent.close()
    try:
        return received.recv() if received.poll(limit) else f"over {limit:g} s"
    except EOFError:
        return "died"
    finally:
        child.kill()
        child.join()


def is_cliff(ours: tuple[float, float] | str, peer: tuple[float, float] | str) -> bool:
    if isinstance(ours, str) or isinstance(peer, str):
        return isinstance(ours, str)
    return ours[0] > max(peer[0], LEAST_SECONDS) or ours[1] > max(2 * peer[1], LEAST_MEGABYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(FEATURES), help=f"of {', '.join(FEATURES)}")
    parser.add_argument("--size", type=float, default=4e6, help="the number of values in X")
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.01, 0.1, 0.9, 1, 1.1, 10, 100], help="of n to d")
    parser.add_argument("--ranks", nargs="+", default=["0", "0.1", "0.5", "repeated", "smooth", "1"], help=make.__doc__)
    parser.add_argument("--targets", type=int, nargs="+", default=[1, 100, 20_000])
    parser.add_argument("--type", nargs="+", default=["f8"], choices=["f8", "f4"])
    parser.add_argument("--limit", type=float, default=120, help="seconds for each contestant")
    given = parser.parse_args()
    linreg.Ridge()  # The estimators are imported on first use, which no contestant should pay for.
    for dtype, k, ratio, rank in itertools.product(given.type, given.targets, given.ratios, given.ranks):
        # Many targets shrink X, until Y and the coefficients together have ten times its size.
        size = min(given.size, (10 * given.size / k / (ratio**0.5 + ratio**-0.5)) ** 2)
        n, d = max(GROUP_ROWS, round((size * ratio) ** 0.5)), max(2, round((size / ratio) ** 0.5))
        x, y = make(n, d, rank, k, dtype)
        for name in given.features:
            if k > 1 and not FEATURES[name].takes_many_targets:
                continue
            found = [measure(fit, x, y, given.limit) for fit in FEATURES[name][:2]]
            ours, peer = (one if isinstance(one, str) else f"{1e3 * one[0]:.1f} ms, {one[1]:.0f} MB" for one in found)
            verdict = " CLIFF" * is_cliff(*found)
            print(f"{name} {n} x {d} + {k} {dtype}, rank {rank}: linreg {ours}; peer {peer}{verdict}", flush=True)


if __name__ == "__main__":
    main()
