"""Times each feature on arrays that lie on a GPU, beside what an expert would write in the arrays' own library.

Errors are differences from linreg's answer on the CPU. It fails if one of linreg's is too large. The peers are normal
equations with no checks, in the part of the interface that PyTorch, CuPy and NumPy share.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import linreg
import numpy as np
from scipy import sparse

TOLERANCE = 1e-9  # Standard errors promise nine digits, which is the least of any answer here.
ENOUGH_SECONDS = 0.2  # Calls that take this long together give a steady median.
Call = Callable[[], Any]


class Arrays:
    """Problems in one library's arrays. Every X is a view of the same random values."""

    def __init__(self, library: str, device: str, values: Any) -> None:
        self.library, self.device, self.values = library, device, values
        self.xp = importlib.import_module(library)
        self.placed = self.place(values)

    def place(self, values: Any) -> Any:
        return self.xp.as_tensor(values, device=self.device) if self.library == "torch" else self.xp.asarray(values)

    def place_sparse(self, x: Any) -> Any:
        if self.library == "torch":
            return self.xp.sparse_csr_tensor(*map(self.place, (x.indptr, x.indices, x.data)), size=x.shape)
        return importlib.import_module("cupyx.scipy.sparse").csr_matrix(x) if self.library == "cupy" else x

    def cast(self, values: Any, dtype: str) -> Any:
        return values.to(getattr(self.xp, dtype)) if self.library == "torch" else values.astype(dtype)

    def wait(self) -> None:
        if self.device == "cuda":
            (self.xp.cuda if self.library == "torch" else self.xp.cuda.Device()).synchronize()

    def problem(self, d: int, share: float = 1, multiple: int = 1) -> tuple[Any, Any]:
        """It takes this share of the values, in a whole multiple of rows."""
        n = int(share * len(self.values)) // d // multiple * multiple
        x = self.placed[: n * d].reshape(n, d)
        return x, x @ self.place(np.cos(np.arange(d))) + self.placed[-n:]


Feature = Callable[[Arrays], tuple[Call, Call]]
FEATURES: dict[str, Feature] = {}


def feature(make: Feature) -> Feature:
    """It gives linreg's call, and then the peer's."""
    FEATURES[make.__name__] = make
    return make


def centred_moments(on: Arrays, x: Any, y: Any) -> tuple[Any, Any]:
    sums = x.sum(0)
    return x.T @ x - on.xp.outer(sums, sums / len(x)), y @ x - sums * y.mean()


def recipe(on: Arrays, x: Any, y: Any) -> Any:
    return on.xp.linalg.solve(*centred_moments(on, x, y))


def fits(on: Arrays, x: Any, y: Any) -> tuple[Call, Call]:
    return lambda: linreg.LinearRegression(device=on.device).fit(x, y).coef_, lambda: recipe(on, x, y)


@feature
def fit(on: Arrays) -> tuple[Call, Call]:
    return fits(on, *on.problem(32))


@feature
def low_precision(on: Arrays) -> tuple[Call, Call]:
    """The rung wants many columns, and 16 rows for each."""
    return fits(on, *on.problem(min(2048, math.isqrt(len(on.values) // 16))))


@feature
def half_precision(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(32)
    x = on.cast(x, "float16")
    return fits(on, x, y)[0], lambda: recipe(on, on.cast(x, "float32"), on.cast(y, "float32"))


@feature
def gradient(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(32)
    w = np.full(32, 0.25)
    placed = on.place(w)
    return lambda: linreg.gradient(x, y, w, 0.0, device=on.device)[0], lambda: (x @ placed - y) @ x * (2 / len(x))


@feature
def predict(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(32)
    model = linreg.LinearRegression(device=on.device).fit(x, y)
    w = on.place(model.coef_)
    return lambda: model.predict(x), lambda: x @ w + float(model.intercept_)


@feature
def kept_factor(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(32)
    factor = linreg.Factorization(x, device=on.device)
    inverse = on.xp.linalg.inv(centred_moments(on, x, y)[0])
    return lambda: factor.solve(y)[0], lambda: inverse @ ((y - y.mean()) @ x)


@feature
def lasso(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(32)
    alpha = 0.02

    def by_soft_thresholds() -> Any:
        gram, cross = centred_moments(on, x, y)
        w, step = on.xp.zeros_like(cross), 1 / on.xp.diag(gram).max()
        for _ in range(30):  # The columns are nearly orthogonal.
            moved = w + step * (cross - gram @ w)
            w = on.xp.sign(moved) * on.xp.clip(abs(moved) - step * alpha * len(x), 0, None)
        return w

    return lambda: linreg.Lasso(alpha, device=on.device).fit(x, y).coef_, by_soft_thresholds


@feature
def sparse_ridge(on: Arrays) -> tuple[Call, Call]:
    n, stored = len(on.values) // 128, 12
    d = min(2000, n // 20)
    indices = np.random.default_rng(1).integers(0, d, n * stored, np.int32)
    offsets = np.arange(n + 1, dtype=np.int32) * stored
    host = sparse.csr_matrix((on.values[: n * stored], indices, offsets), (n, d), copy=True)
    host.sum_duplicates()
    x, transposed = on.place_sparse(host), on.place_sparse(host.T.tocsr())
    y = on.place(host @ np.cos(np.arange(d)) + on.values[-n:])

    def by_conjugate_gradients() -> Any:
        direction = left = transposed @ (y - y.mean())
        w, squares = on.xp.zeros_like(left), left @ left
        for _ in range(40):
            fitted = x @ direction
            product = transposed @ (fitted - fitted.mean()) + direction
            step = squares / (direction @ product)
            w, left, before = w + step * direction, left - step * product, squares
            squares = left @ left
            direction = left + squares / before * direction
        return w

    return lambda: linreg.Ridge(device=on.device).fit(x, y).coef_, by_conjugate_gradients


@feature
def absorb(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(8, 1 / 4)
    units = on.place(np.random.default_rng(2).permutation(len(x)) // 20)

    def by_demeaning() -> Any:
        counts = on.xp.bincount(units)
        *columns, target = (z - (on.xp.bincount(units, z) / counts)[units] for z in (*x.T, y))
        return recipe(on, on.xp.stack(columns, 1), target)

    return lambda: linreg.LinearRegression(device=on.device).fit(x, y, absorb=units).coef_, by_demeaning


def solve_stacked(on: Arrays, products: Any) -> Any:
    """From stacked Gram matrices of the centred [X y]."""
    return on.xp.linalg.solve(products[:, :-1, :-1], products[:, :-1, -1:])[..., 0]


@feature
def rolling(on: Arrays) -> tuple[Call, Call]:
    """The error is that of the last window."""
    x, y = on.problem(6, 1 / 16)
    window = 252

    def by_running_sums() -> Any:
        z = on.xp.column_stack([x - x.mean(0), y - y.mean()])
        sums, products = on.xp.cumsum(z, 0), on.xp.cumsum(z[:, :, None] * z[:, None], 0)
        sums, products = sums[window:] - sums[:-window], products[window:] - products[:-window]
        return solve_stacked(on, products - sums[:, :, None] * sums[:, None] / window)[-1]

    return lambda: linreg.fit_rolling(x, y, window, device=on.device).coefficients[-1], by_running_sums


@feature
def groups(on: Arrays) -> tuple[Call, Call]:
    size = 64
    x, y = on.problem(4, 1 / 2, size)
    labels = on.place(np.arange(len(x)) // size)

    def stacked() -> Any:
        z = on.xp.column_stack([x, y]).reshape(-1, size, 5)
        z = z - z.mean(1)[:, None]
        return solve_stacked(on, z.swapaxes(1, 2) @ z)

    return lambda: linreg.fit_groups(x, y, labels, device=on.device).coefficients, stacked


def robust_errors(on: Arrays, x: Any, y: Any, meat: Callable[[Any, Any], Any], **kind: Any) -> tuple[Call, Call]:
    """`meat` takes the rows' scores and leverages."""

    def sandwich() -> Any:
        z = x - x.mean(0)
        q = z @ on.xp.linalg.inv(z.T @ z)
        residuals = y - y.mean() - z @ (y @ q)
        return on.xp.sqrt(on.xp.diag(meat(q * residuals[:, None], (q * z).sum(1) + 1 / len(x))))

    return lambda: linreg.LinearRegression(device=on.device, **kind).fit(x, y).summary().std_errors, sandwich


@feature
def hc3(on: Arrays) -> tuple[Call, Call]:
    def meat(scores: Any, leverages: Any) -> Any:
        scores = scores / (1 - leverages)[:, None]
        return scores.T @ scores

    return robust_errors(on, *on.problem(32), meat, covariance="hc3")


@feature
def newey_west(on: Arrays) -> tuple[Call, Call]:
    lags = 20

    def meat(u: Any, _leverages: Any) -> Any:
        half = u.T @ u / 2 + sum((1 - lag / (lags + 1)) * (u[lag:].T @ u[:-lag]) for lag in range(1, lags + 1))
        return (half + half.T) * (len(u) / (len(u) - u.shape[1] - 1))

    return robust_errors(on, *on.problem(6, 1 / 4), meat, covariance="hac", lags=lags)


@feature
def leave_one_out(on: Arrays) -> tuple[Call, Call]:
    x, y = on.problem(32, 1 / 2)
    alphas = np.logspace(-3, 3, 100)

    def by_eigenvectors() -> Any:
        z = x - x.mean(0)
        values, vectors = on.xp.linalg.eigh(z.T @ z)
        q, filters = z @ vectors, 1 / (values[:, None] + on.place(alphas))
        residuals = (y - y.mean())[:, None] - q @ (filters * (y @ q)[:, None])
        return -((residuals / (1 - 1 / len(x) - (q * q) @ filters)) ** 2).mean(0).min()

    return lambda: linreg.RidgeCV(alphas, device=on.device).fit(x, y).best_score_, by_eigenvectors


def measure(on: Arrays, call: Call, right: Any) -> tuple[float, float]:
    """The median milliseconds of warm calls, and the error."""
    call()
    on.wait()
    times: list[float] = []
    while len(times) < 9 and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        answer = call()
        on.wait()
        times.append(time.perf_counter() - start)
    answer = answer.cpu().numpy() if hasattr(answer, "cpu") else answer.get() if hasattr(answer, "get") else answer
    return 1e3 * statistics.median(times), float(np.max(np.abs(answer - right)) / np.max(np.abs(right)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["torch", "cupy", "numpy"])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only checks this script")
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--out", type=argparse.FileType("w"), default=os.devnull, help="gets a line of JSON for each")
    given = parser.parse_args()
    values = 2 + np.random.default_rng(0).random(int(given.megabytes * 1e6 / 8))
    host, on = Arrays("numpy", "cpu", values), Arrays(given.library, given.device, values)
    are_right = True
    for name, make in FEATURES.items():
        case: dict[str, Any] = {"case": f"{name}/{given.library}/{given.device}", "peer": given.library}
        try:
            right = make(host)[0]()
            ours, peer = make(on)
            case["ms"], case["error"] = measure(on, ours, right)
            if not given.no_peers:
                case["peer_ms"], case["peer_error"] = measure(on, peer, right)
        except Exception as error:  # One feature's failure must not cost the others their turn on the card.
            traceback.print_exc()
            case["peer_fault" if "ms" in case else "fault"] = repr(error)
        are_right = are_right and case.get("error", math.inf) <= TOLERANCE
        for file in (sys.stdout, given.out):
            print(json.dumps(case), file=file, flush=True)
    return 0 if are_right else 1


if __name__ == "__main__":
    sys.exit(main())
