"""Times linreg beside its peers from Python, interleaved, with each one's error. A peer that is absent is skipped.

python bench/peers.py [--chart docs/speed.svg] [fit] [gradient] [groups] [table]
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

# The peers' BLAS must choose its own best kernels, which it does as it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import linreg  # noqa: E402
import numpy as np  # noqa: E402
from sklearn import linear_model  # noqa: E402

Calls = dict[str, Callable[[], Any]]
Contest = tuple[str, Calls, Any]
random = np.random.default_rng(0)


def optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


onedal, statsmodels, torch = map(optional, ("sklearnex.linear_model", "statsmodels.api", "torch"))
has_gpu = torch is not None and torch.cuda.is_available()


def make(n: int, d: int, order: str = "C") -> tuple[Any, Any, Any]:
    """Each row comes twice, with opposite noise, so the true coefficients are the exact fit to within rounding."""
    scales = 10 ** random.uniform(-1, 1, d)
    half = (random.random((n // 2, d)) + random.uniform(-3, 3, d)) * scales
    w, noise = random.uniform(1, 2, d) / scales, random.normal(size=n // 2)
    x = np.asarray(np.concatenate([half, half]), order=order)
    return x, x @ w + 3 + np.concatenate([noise, -noise]), w


def recipe(xp: Any, x: Any, y: Any, ones: Any) -> Any:
    sums = ones @ x
    return xp.linalg.solve(x.T @ x - xp.outer(sums, sums) / len(x), y @ x - sums * y.mean())


def fits(n: int, d: int, order: str, slow: bool) -> Contest:
    x, y, w = make(n, d, order)
    ones = np.ones(len(x))
    calls: Calls = {
        "linreg": lambda: linreg.LinearRegression().fit(x, y).coef_,
        "NumPy": lambda: recipe(np, x, y, ones),
    }
    if onedal:
        calls["oneDAL"] = lambda: onedal.LinearRegression().fit(x, y).coef_
    if slow:
        calls["scikit-learn"] = lambda: linear_model.LinearRegression().fit(x, y).coef_
    if slow and statsmodels:
        calls["statsmodels"] = lambda: statsmodels.OLS(y, np.column_stack([x, ones])).fit().params[:-1]
    if has_gpu:
        placed = [torch.as_tensor(values).cuda() for values in (x, y, ones)]
        calls["linreg on the GPU"] = lambda: linreg.LinearRegression().fit(*placed[:2]).coef_
        calls["PyTorch on the GPU"] = lambda: recipe(torch, *placed).cpu().numpy()
    return f"fit {len(x)} x {d} {order}", calls, w


def gradients(n: int, d: int, order: str) -> Contest:
    x, y, _ = make(n, d, order)
    w = np.ones(d)
    calls: Calls = {"linreg": lambda: linreg.gradient(x, y, w, 0).coef, "NumPy": lambda: (x @ w - y) @ x * (2 / len(x))}
    return f"gradient {len(x)} x {d} {order}", calls, calls["NumPy"]()


def groups(count: int, size: int, d: int, kind: str) -> Contest:
    """NumPy gets groups of one size whatever the kind, and none that is singular, since it can take no others."""
    x = random.normal(size=(count, size, d))
    w = random.uniform(1, 2, d)
    y = x @ w + 3
    ours, labels = x.copy(), np.repeat(np.arange(count), size)
    if kind == "ragged":
        labels = np.sort(np.minimum(count * random.random(count * size) ** 0.8, 0.9 * count).astype(np.int64))
    if kind == "1% singular":
        ours[1::100, :, 0] = ours[1::100, :, 1]

    def stacked() -> Any:
        centred = x - x.mean(axis=1, keepdims=True)
        across = centred.transpose(0, 2, 1)
        return np.linalg.solve(across @ centred, across @ y[..., None])[-1, :, 0]

    calls: Calls = {
        "linreg": lambda: linreg.fit_groups(ours.reshape(-1, d), y.ravel(), labels).coefficients[-1],
        "NumPy": stacked,
    }
    return f"groups {count} of {size} x {d}, {kind}", calls, w


def table(folder: str) -> Contest:
    """A CSV file of 1 GB, from a fresh process each time. The command must be on the PATH."""
    x, y, w = make(100_000, 9)
    path = os.path.join(folder, "table.csv")
    body = "".join(",".join(map(repr, row)) + "\n" for row in np.column_stack([x, y]).tolist())
    with open(path, "w") as file:
        file.writelines(["a,b,c,d,e,f,g,h,i,y\n"] + [body] * round(1e9 / len(body)))

    def output(*words: str) -> Any:
        return json.loads(subprocess.check_output(words))

    def script(module: str) -> Any:
        text = f"import {module}, sklearn.linear_model as m; t = {module}.read_csv({path!r}).to_numpy()"
        return output(
            sys.executable, "-c", text + "; print(m.LinearRegression().fit(t[:, :-1], t[:, -1]).coef_.tolist())"
        )

    calls: Calls = {"linreg": lambda: output("linreg", "fit", path, "--json")["coefficients"]}
    for module in filter(optional, ("pandas", "polars")):
        calls[f"{module} + scikit-learn"] = lambda module=module: script(module)  # type: ignore[misc]
    return "1 GB of CSV", calls, w


def contests(kinds: list[str], widths: list[int]) -> Iterator[Contest]:
    if "fit" in kinds:
        yield fits(200, 2, "C", True)
        yield from (fits(64_000_000 // (d + 1), d, order, (d, order) == (32, "C")) for d in widths for order in "CF")
    if "gradient" in kinds:
        yield from (gradients(64_000_000 // (d + 1), d, order) for d in widths for order in "CF")
    if "groups" in kinds:
        yield from (groups(200_000, 64, 4, kind) for kind in ("equal", "ragged", "1% singular"))
        yield from (groups(*shape, "equal") for shape in ((15_000, 256, 16), (600, 2048, 48)))
    if "table" in kinds:
        with tempfile.TemporaryDirectory() as folder:
            yield table(folder)


def measure(calls: Calls, truth: Any) -> dict[str, tuple[float, float]]:
    """The median seconds and the error of each, over three rounds; of one, for whoever takes over a second."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    errors = {}
    for _ in range(3):
        for name, call in calls.items():
            if times[name] and times[name][0] > 1:
                continue
            time.sleep(0.15)  # The last one's idle threads spin for a while.
            end = time.perf_counter() + 0.05
            while (start := time.perf_counter()) < end:
                answer = call()
                times[name].append(time.perf_counter() - start)
            errors[name] = float(np.max(np.abs(answer / truth - 1)))
    return {name: (statistics.median(times[name]), errors[name]) for name in calls}


def draw(results: dict[str, dict[str, tuple[float, float]]], path: str) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams["svg.fonttype"] = "none"
    shown = {name: found for name, found in results.items() if name.startswith("fit") and "200 x" not in name}
    figure, axes = pyplot.subplots(figsize=(8, 3.2), layout="constrained")
    peers = [peer for peer in ("linreg", "NumPy", "oneDAL") if all(peer in found for found in shown.values())]
    for place, peer in enumerate(peers):
        bars = axes.bar(
            np.arange(len(shown)) + 0.28 * (place - 1),
            [1e3 * found[peer][0] for found in shown.values()],
            0.28,
            label=peer,
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=7)
    axes.set_xticks(range(len(shown)), [name.split(" x ")[1] for name in shown])
    axes.set(xlabel="columns and order, 512 MB of float64", ylabel="milliseconds for a fit")
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["fit", "gradient", "groups"])
    parser.add_argument("--d", type=int, nargs="+", default=[2, 8, 32, 128, 512])
    parser.add_argument("--chart")
    arguments = parser.parse_args()
    results = {}
    for name, calls, truth in contests(arguments.kinds, arguments.d):
        found = results[name] = measure(calls, truth)
        ratio = (
            min((seconds for peer, (seconds, _) in found.items() if "linreg" not in peer), default=np.nan)
            / found["linreg"][0]
        )
        each = ", ".join(f"{peer} {1e3 * seconds:.4g} ms ({error:.0e})" for peer, (seconds, error) in found.items())
        print(f"{name}: {ratio:.2f}x; {each}", flush=True)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
