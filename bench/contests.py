"""Each feature as linreg and its peers compute it. A contest is its calls, by contestant, and their true answer.

The NumPy contestants are what an expert would write for speed: normal equations, with no checks and no second pass.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import linreg
import numpy as np
from scipy import sparse, stats
from scipy.linalg import cho_solve
from scipy.sparse.linalg import cg
from sklearn import linear_model

Calls = dict[str, Callable[[], Any]]
Contest = tuple[Calls, Any]
CONTESTS: dict[str, Callable[["Shape"], Contest]] = {}
random = np.random.default_rng(0)
warnings.filterwarnings("ignore", "descent stopped short|Maximum number of iteration")


def optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


onedal, statsmodels, torch = map(optional, ("sklearnex.linear_model", "statsmodels.api", "torch"))
has_gpu = torch is not None and torch.cuda.is_available()


def contest(make: Callable[["Shape"], Contest]) -> Callable[["Shape"], Contest]:
    CONTESTS[make.__name__] = make
    return make


@dataclass
class Shape:
    n: int
    d: int
    order: str = "C"
    dtype: str = "f8"
    k: int = 1
    slow_peers: bool = False

    def make(self) -> tuple[Any, Any, Any]:
        """Each row comes twice, with opposite noise, so the true coefficients are the exact fit to within rounding."""
        scales = 10 ** random.uniform(-1, 1, self.d)
        half = ((random.random((self.n // 2, self.d)) + random.uniform(-3, 3, self.d)) * scales).astype(self.dtype)
        targets = () if self.k == 1 else (self.k,)
        w, noise = random.uniform(1, 2, (*targets, self.d)) / scales, random.normal(size=(len(half), *targets))
        x, fitted = np.asarray(np.concatenate([half, half]), order=self.order), half @ w.T + 3
        return x, np.asarray(np.concatenate([fitted + noise, fitted - noise]), self.dtype, self.order), w

    def make_wide(self) -> tuple[Any, Any]:
        """The rows and the columns change places."""
        x = (random.random((self.d, self.n)) + random.uniform(-3, 3, self.n)) * 10 ** random.uniform(-1, 1, self.n)
        return np.asarray(x, self.dtype, self.order), random.normal(size=self.d)


def normal_equations(x: Any, y: Any, ones: Any, xp: Any = np) -> tuple[Any, Any]:
    """Centred. With weights, `x` and `y` have been multiplied by their roots, and `ones` are those roots."""
    sums = ones @ x
    means = sums / (ones @ ones)
    return x.T @ x - xp.outer(sums, means), (y.T @ x).T - (means[:, None] if y.ndim == 2 else means) * (ones @ y)


def solve(gram: Any, cross: Any) -> Any:
    if len(gram) < 200 or cross.ndim == 2:  # LU costs less than a second call, or than SciPy's own threads.
        return np.linalg.solve(gram, cross).T
    return cho_solve((np.linalg.cholesky(gram).T, False), cross, check_finite=False)


def recipe(x: Any, y: Any, ones: Any) -> Any:
    return solve(*normal_equations(x, y, ones))


def on_the_gpu(*arrays: Any) -> list[Any]:
    return [torch.as_tensor(values).cuda() for values in arrays]


@contest
def fit(shape: Shape) -> Contest:
    x, y, w = shape.make()
    ones = np.ones(len(x), x.dtype)
    calls: Calls = {"linreg": lambda: linreg.LinearRegression().fit(x, y).coef_, "NumPy": lambda: recipe(x, y, ones)}
    if onedal and shape.slow_peers:
        calls["oneDAL"] = lambda: onedal.LinearRegression().fit(x, y).coef_
    if shape.slow_peers and x.size * shape.d < 3e9:
        calls["scikit-learn"] = lambda: linear_model.LinearRegression().fit(x, y).coef_
    if has_gpu:
        placed = on_the_gpu(x, y, ones)
        calls["linreg on the GPU"] = lambda: linreg.LinearRegression().fit(*placed[:2]).coef_
        calls["PyTorch on the GPU"] = lambda: torch.linalg.solve(*normal_equations(*placed, torch)).cpu().numpy().T
    return calls, w


@contest
def new_target(shape: Shape) -> Contest:
    """Each has its factor of x already."""
    x, y, w = shape.make()
    ones = np.ones(len(x), x.dtype)
    factor, means = linreg.Factorization(x), x.mean(axis=0)
    upper = np.linalg.cholesky(normal_equations(x, y, ones)[0]).T

    def by_hand() -> Any:
        cross = y.T @ x - np.multiply.outer(y.sum(axis=0) if y.ndim == 1 else ones @ y, means)
        return cho_solve((upper, False), cross.T, check_finite=False).T

    return {"linreg": lambda: factor.solve(y).coef, "NumPy": by_hand}, w


@contest
def weights(shape: Shape) -> Contest:
    x, y, w = shape.make()
    s = np.tile(random.uniform(0.1, 3, len(x) // 2), 2).astype(x.dtype)

    def scaled() -> Any:
        roots = np.sqrt(s)
        return recipe(x * roots[:, None], (y.T * roots).T, roots)

    return {"linreg": lambda: linreg.LinearRegression().fit(x, y, s).coef_, "NumPy": scaled}, w


@contest
def collinear(shape: Shape) -> Contest:
    """The normal equations cannot solve this."""
    x, y, _ = shape.make()
    x[:, -1] = x[:, 0]
    calls: Calls = {
        "linreg": lambda: linreg.LinearRegression().fit(x, y).coef_,
        "NumPy": lambda: np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(axis=0))[0].T,
    }
    return calls, calls["NumPy"]()


@contest
def nearly_exact(shape: Shape) -> Contest:
    """The noise is too faint for the Gram matrix to give its size."""
    x, y, w = shape.make()
    y, ones = x @ w.T + 3e-4 * y.std() * (y - x @ w.T), np.ones(len(x))
    return {"linreg": lambda: linreg.LinearRegression().fit(x, y).coef_, "NumPy": lambda: recipe(x, y, ones)}, w


@contest
def wide(shape: Shape) -> Contest:
    x, y = shape.make_wide()

    def dual() -> Any:
        centred = x - x.mean(axis=0)
        return np.linalg.solve(centred @ centred.T + 1, y - y.mean()) @ centred

    calls: Calls = {"linreg": lambda: linreg.LinearRegression().fit(x, y).coef_, "NumPy": dual}
    if shape.slow_peers:
        calls["scikit-learn"] = lambda: linear_model.LinearRegression().fit(x, y).coef_
    return calls, dual()


@contest
def gradient(shape: Shape) -> Contest:
    x, y, w = shape.make()
    w = np.ones_like(w, x.dtype)
    calls: Calls = {
        "linreg": lambda: linreg.gradient(x, y, w, 0).coef,
        "NumPy": lambda: (x @ w.T - y).T @ x * (2 / len(x)),
    }
    return calls, calls["NumPy"]()


@contest
def predict(shape: Shape) -> Contest:
    x, y, _ = shape.make()
    model = linreg.LinearRegression().fit(x[:2000], y[:2000])
    w, b = model.coef_.T.astype(x.dtype), np.asarray(model.intercept_, x.dtype)

    def product() -> Any:
        out = x @ w
        out += b
        return out[:20]

    return {"linreg": lambda: model.predict(x)[:20], "NumPy": product}, product()


def whitened(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """Q and R^-1 of [X 1], by way of the normal equations, and the residuals."""
    z = np.column_stack([x, np.ones(len(x))])
    inverse = np.linalg.inv(np.linalg.cholesky(z.T @ z).T)
    q = z @ inverse
    return q, inverse, y - q @ (q.T @ y)


def standard_errors(shape: Shape, kind: str, ours: Any, middle: Callable[[Any, Any], Any], **theirs: Any) -> Contest:
    x, y, _ = shape.make()

    def sandwich() -> Any:
        q, inverse, r = whitened(x, y)
        return np.sqrt(np.einsum("ij,ij->i", inverse @ middle(q, r), inverse))[:-1]

    calls: Calls = {
        "linreg": lambda: linreg.LinearRegression(covariance=kind).fit(x, y, clusters=ours).summary().std_errors,
        "NumPy": sandwich,
    }
    if statsmodels and shape.slow_peers:
        calls["statsmodels"] = lambda: statsmodels.OLS(y, statsmodels.add_constant(x)).fit(**theirs).bse[1:]
    return calls, sandwich()


@contest
def summary(shape: Shape) -> Contest:
    x, y, _ = shape.make()
    ones = np.ones(len(x), x.dtype)

    def classical() -> Any:
        gram, cross = normal_equations(x, y, ones)
        inverse = np.linalg.inv(gram)
        squares = y @ y - y.sum() ** 2 / len(y) - cross @ inverse @ cross
        return np.sqrt(np.diag(inverse) * squares / (len(x) - shape.d - 1))

    calls: Calls = {
        "linreg": lambda: linreg.LinearRegression(statistics=True).fit(x, y).summary().std_errors,
        "NumPy": classical,
    }
    if statsmodels and shape.slow_peers:
        calls["statsmodels"] = lambda: statsmodels.OLS(y, statsmodels.add_constant(x)).fit().bse[1:]
    return calls, classical()


@contest
def hc3(shape: Shape) -> Contest:
    def middle(q: Any, r: Any) -> Any:
        q *= (r / (1 - np.einsum("ij,ij->i", q, q)))[:, None]
        return q.T @ q

    return standard_errors(shape, "hc3", None, middle, cov_type="HC3")


def clustered(shape: Shape, labels: Any) -> Contest:
    n, count = len(labels), labels.max() + 1

    def middle(q: Any, r: Any) -> Any:
        sums = sparse.csr_array((r, labels, np.arange(n + 1))).T @ q
        return sums.T @ sums * (count / (count - 1) * (n - 1) / (n - shape.d - 1))

    return standard_errors(shape, "cluster", labels, middle, cov_type="cluster", cov_kwds={"groups": labels})


@contest
def cluster(shape: Shape) -> Contest:
    return clustered(shape, random.permutation(shape.n // 2 * 2) % max(10, shape.n // 100))


@contest
def small_clusters(shape: Shape) -> Contest:
    return clustered(shape, np.arange(shape.n // 2 * 2) // 3)


@contest
def intervals(shape: Shape) -> Contest:
    x, y, _ = shape.make()
    some = slice(20 * shape.d + 100)
    model = linreg.LinearRegression(statistics=True).fit(x[some], y[some])
    centre = x[some].mean(axis=0)
    root = np.linalg.cholesky(model.summary().covariance()[:-1, :-1])
    noise = model.summary().noise_variance * (1 + 1 / len(x[some]))
    reach = stats.t.ppf(0.975, model.summary().df_residual)

    def bounds() -> Any:
        q = x @ root
        q -= centre @ root
        middle, half = x @ model.coef_ + model.intercept_, reach * np.sqrt(np.einsum("ij,ij->i", q, q) + noise)
        return (middle - half, middle + half)[1][:20]

    return {"linreg": lambda: model.predict_interval(x)[1][:20], "NumPy": bounds}, bounds()


PENALTIES = np.logspace(-3, 6, 30)


@contest
def leave_one_out(shape: Shape) -> Contest:
    x, y, _ = shape.make()

    def by_eigenvectors() -> Any:
        squares, v = np.linalg.eigh(normal_equations(x, y, np.ones(len(x)))[0])
        u, gains = x @ v, 1 / (squares[:, None] + PENALTIES)
        u -= x.mean(axis=0) @ v
        r = (y - y.mean())[:, None] - u @ (gains * (y @ u)[:, None])
        u *= u
        r /= 1 - 1 / len(x) - u @ gains
        return -np.einsum("ij,ij->j", r, r).min() / len(x)

    calls: Calls = {"linreg": lambda: linreg.RidgeCV(PENALTIES).fit(x, y).best_score_, "NumPy": by_eigenvectors}
    if shape.slow_peers:
        calls["scikit-learn"] = lambda: linear_model.RidgeCV(PENALTIES).fit(x, y).best_score_
    return calls, by_eigenvectors()


@contest
def wide_leave_one_out(shape: Shape) -> Contest:
    x, y = shape.make_wide()
    calls: Calls = {
        "linreg": lambda: linreg.RidgeCV(PENALTIES).fit(x, y).best_score_,
        "scikit-learn": lambda: linear_model.RidgeCV(PENALTIES).fit(x, y).best_score_,
    }
    return calls, calls["scikit-learn"]()


@contest
def five_folds(shape: Shape) -> Contest:
    x, y, _ = shape.make()

    def by_sums() -> Any:
        sums = []
        for a, b in zip(np.array_split(x, 5), np.array_split(y, 5)):
            edge = np.array([np.ones(len(a)), b])
            sums.append(np.block([[a.T @ a, (across := edge @ a).T], [across, edge @ edge.T]]))
        scores, total = 0, sum(sums)
        for test in sums:
            g = total - test
            means = g[-2] / g[-2, -2]
            g = g - np.outer(g[-2], means)
            squares, v = np.linalg.eigh(g[:-2, :-2])
            w = v @ ((g[-1, :-2] @ v)[:, None] / (squares[:, None] + PENALTIES))
            c = np.vstack([w, means[-1] - means[:-2] @ w, -np.ones(len(PENALTIES))])
            scores += 1 - np.einsum("ij,ij->j", c, test @ c) / (test[-1, -1] - test[-1, -2] ** 2 / test[-2, -2])
        return np.max(scores) / 5

    return {"linreg": lambda: linreg.RidgeCV(PENALTIES, cv=5).fit(x, y).best_score_, "NumPy": by_sums}, by_sums()


def textbook_descent(shape: Shape, epochs: int, batch: int | None) -> Contest:
    x, y, _ = shape.make()
    rate = 0.01 / (1 + np.square(x[:100]).sum(axis=1).max())

    def loop() -> Any:
        w, b, size = np.zeros(shape.d, x.dtype), 0.0, batch or len(x)
        for _ in range(epochs):
            for top in range(0, len(x), size):
                r = x[top : top + size] @ w + b - y[top : top + size]
                w -= 2 * rate / size * (r @ x[top : top + size])
                b -= 2 * rate / size * r.sum()
        return w

    model = linreg.DescentRegressor(learning_rate=rate, max_iter=epochs, batch_size=batch)
    calls: Calls = {"linreg": lambda: model.fit(x, y).coef_, "NumPy": loop}
    if batch:  # Each contestant has an order of its own, so there is no one true answer.
        peer = linear_model.SGDRegressor(max_iter=epochs, tol=None, learning_rate="constant", eta0=rate, shuffle=False)
        calls["scikit-learn"] = lambda: peer.fit(x, y).coef_
    return calls, None if batch else loop()


@contest
def epochs(shape: Shape) -> Contest:
    return textbook_descent(shape, 20, None)


@contest
def mini_batches(shape: Shape) -> Contest:
    return textbook_descent(shape, 2, 32)


@contest
def descent(shape: Shape) -> Contest:
    """To convergence, beside conjugate gradients on the normal equations."""
    x, y, w = shape.make()
    ones = np.ones(len(x))

    def iterate() -> Any:
        gram, cross = normal_equations(x, y, ones)
        return cg(gram, cross, rtol=1e-12, M=np.diag(1 / np.diag(gram)))[0]

    return {"linreg": lambda: linreg.DescentRegressor().fit(x, y).coef_, "NumPy": iterate}, w


@contest
def streaming(shape: Shape) -> Contest:
    """Ten chunks. NumPy solves after each; from about 90 columns, linreg solves only when the model is read."""
    x, y, w = shape.make()
    chunks = list(zip(np.array_split(x, 10), np.array_split(y, 10)))

    def ours(model: Any) -> Any:
        return [model.partial_fit(*chunk) for chunk in chunks][-1].coef_

    def by_sums() -> Any:
        gram, cross = np.zeros((shape.d + 1, shape.d + 1)), np.zeros(shape.d + 1)
        for a, b in chunks:
            sums, products = np.array([np.ones(len(a)), b]) @ a
            gram += np.block([[a.T @ a, sums[:, None]], [sums, len(a)]])
            cross += np.append(products, b.sum())
            found = solve(gram, cross) if gram[-1, -1] > 2 * shape.d else cross
        return found[:-1]

    calls: Calls = {"linreg": lambda: ours(linreg.LinearRegression()), "NumPy": by_sums}
    if onedal and shape.slow_peers:
        calls["oneDAL"] = lambda: ours(onedal.IncrementalLinearRegression())
    return calls, w


def grouped(shape: Shape, relabel: Callable[[Any], Any], singular: bool = False) -> Contest:
    """Groups of 16 d rows. NumPy gets them stacked, of one size and with none singular, since it can take no others."""
    size = 16 * shape.d
    count = max(2, shape.n // size)
    x, w = random.normal(size=(count, size, shape.d)).astype(shape.dtype), random.uniform(1, 2, shape.d)
    y, ours, labels = (x @ w + 3).astype(x.dtype), x.copy(), relabel(np.repeat(np.arange(count), size))
    if singular:
        ours[:-1:100, :, 0] = ours[:-1:100, :, 1]
    ours = np.asarray(ours.reshape(-1, shape.d), order=shape.order)

    shuffled = bool(np.any(np.diff(labels) < 0))

    def stacked() -> Any:
        a, b = x, y
        if shuffled:
            order = np.argsort(labels)
            a, b = ours[order].reshape(x.shape), y.ravel()[order].reshape(y.shape)
        centred = a - a.mean(axis=1, keepdims=True)
        across = centred.transpose(0, 2, 1)
        return np.linalg.solve(across @ centred, across @ b[..., None])[-1, :, 0]

    return {"linreg": lambda: linreg.fit_groups(ours, y.ravel(), labels).coefficients[-1], "NumPy": stacked}, w


@contest
def groups(shape: Shape) -> Contest:
    return grouped(shape, lambda labels: labels)


@contest
def ragged_groups(shape: Shape) -> Contest:
    return grouped(shape, lambda old: np.sort(np.minimum(random.random(len(old)) ** 0.8, 0.9) * old[-1]).astype(int))


@contest
def singular_groups(shape: Shape) -> Contest:
    return grouped(shape, lambda labels: labels, singular=True)


@contest
def shuffled_groups(shape: Shape) -> Contest:
    return grouped(shape, random.permutation)


def from_file(folder: tempfile.TemporaryDirectory[str], name: str, w: Any, readers: dict[str, str]) -> Contest:
    """A fresh process each time. The command must be on the PATH."""

    def output(*words: str) -> Any:
        return json.loads(subprocess.check_output(words, cwd=folder.name))

    def script(module: str) -> Any:
        text = f"import {module}, sklearn.linear_model as m; t = {module}.{readers[module] % repr(name)}"
        text += "; print(m.LinearRegression().fit(t[:, :-1], t[:, -1]).coef_.tolist())"
        return output(sys.executable, "-c", text)

    calls: Calls = {"linreg": lambda: output("linreg", "fit", name, "--json")["coefficients"]}
    for module in filter(optional, readers):
        calls[f"{module} + scikit-learn"] = lambda module=module: script(module)  # type: ignore[misc]
    return calls, w


@contest
def csv(shape: Shape) -> Contest:
    repeats = 1 + shape.n // 100_000
    x, y, w = Shape(shape.n // repeats, shape.d).make()
    body = "".join(",".join(map(repr, row)) + "\n" for row in np.column_stack([x, y]).tolist())
    folder = tempfile.TemporaryDirectory()
    with open(os.path.join(folder.name, "table.csv"), "w") as file:
        file.writelines(["".join(f"x{j}," for j in range(shape.d)) + "y\n"] + [body] * repeats)
    return from_file(folder, "table.csv", w, dict.fromkeys(("pandas", "polars"), "read_csv(%s).to_numpy()"))


@contest
def npy(shape: Shape) -> Contest:
    x, y, w = shape.make()
    folder = tempfile.TemporaryDirectory()
    np.save(os.path.join(folder.name, "table.npy"), np.asarray(np.column_stack([x, y]), order=shape.order))
    return from_file(folder, "table.npy", w, {"numpy": "load(%s)"})
