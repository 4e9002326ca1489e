"""Times linreg beside its peers from Python, in turns, and gives each one's error. An absent peer is skipped."""

import argparse
import importlib
import itertools
import os
import pathlib
import statistics
import time
from typing import Any

# The peers' BLAS must choose its own best kernels, which it does as it loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import numpy as np  # noqa: E402
from contests import CONTESTS, Calls, Shape  # noqa: E402

for module in sorted(pathlib.Path(__file__).parent.glob("contests_*.py")):
    importlib.import_module(module.stem)

Timings = dict[str, tuple[float, float]]


def measure(calls: Calls, truth: Any, rounds: int) -> Timings:
    """The median seconds and the error of each. Whoever takes over a second has only one round."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    errors = {}
    for _, (name, call) in itertools.product(range(rounds), calls.items()):
        if times[name] and times[name][0] > 1:
            continue
        time.sleep(0.12)  # The last one's idle threads spin for a while.
        end = time.perf_counter() + 0.05
        while (start := time.perf_counter()) < end:
            answer = call()
            times[name].append(time.perf_counter() - start)
        errors[name] = np.nan if truth is None else float(np.max(np.abs(answer - truth)) / np.max(np.abs(truth)))
    return {name: (statistics.median(times[name]), errors[name]) for name in calls}


def draw(results: list[tuple[Shape, Timings]], path: str) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(8, 3.2), layout="constrained")
    peers = [peer for peer in ("linreg", "NumPy", "oneDAL") if all(peer in found for _, found in results)]
    for place, peer in enumerate(peers):
        times = [1e3 * found[peer][0] for _, found in results]
        bars = axes.bar(np.arange(len(results)) + 0.28 * (place - 1), times, 0.28, label=peer)
        axes.bar_label(bars, fmt="%.0f", fontsize=7)
    axes.set_xticks(range(len(results)), [f"{shape.d} {shape.order}" for shape, _ in results])
    axes.set(xlabel="columns and order, 512 MB of float64", ylabel="milliseconds for a fit")
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["fit", "gradient"], help=f"all, or of {', '.join(CONTESTS)}")
    parser.add_argument("--d", type=int, nargs="+", default=[2, 8, 32, 128, 512], help="columns")
    parser.add_argument("--n", type=int, nargs="+", default=[0], help="rows (default: as many as fill --megabytes)")
    parser.add_argument("--k", type=int, nargs="+", default=[1], help="targets")
    parser.add_argument("--order", nargs="+", default=["C", "F"], choices=["C", "F"])
    parser.add_argument("--type", nargs="+", default=["f8"], choices=["f8", "f4"])
    parser.add_argument("--megabytes", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--slow-peers", action="store_true", help="add oneDAL, scikit-learn and statsmodels")
    parser.add_argument("--chart", help="where to draw the fits")
    given = parser.parse_args()
    fits = []
    kinds = list(CONTESTS) if given.kinds == ["all"] else given.kinds
    for kind, dtype, k, d, n, order in itertools.product(kinds, given.type, given.k, given.d, given.n, given.order):
        rows = n or given.megabytes * 1_000_000 // int(dtype[1]) // (d + k)
        shape = Shape(rows, d, order, dtype, k, given.slow_peers)
        found = measure(*CONTESTS[kind](shape), given.rounds)
        ratio = min(seconds for peer, (seconds, _) in found.items() if "linreg" not in peer) / found["linreg"][0]
        each = ", ".join(f"{peer} {1e3 * seconds:.4g} ms ({error:.0e})" for peer, (seconds, error) in found.items())
        print(f"{kind} {rows} x {d}{f' + {k}' * (k > 1)} {dtype} {order}: {ratio:.2f}x; {each}", flush=True)
        fits += [(shape, found)] * (kind == "fit")
    if given.chart:
        draw(fits, given.chart)


if __name__ == "__main__":
    main()
