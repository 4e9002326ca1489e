"""Runs the manual's Python snippets, those of each page in turn, and compares what they print with what it shows."""

import runpy
from pathlib import Path

import linreg
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import GroupKFold

ROOT = Path(__file__).resolve().parents[2]
SNIPPETS = runpy.run_path(str(ROOT / "tests/manual/pages.py"))["snippets"]("python")


def taken_for_granted():
    """The names that fragments use and do not define."""
    random = np.random.default_rng(0)
    n, d = 300, 3
    x = random.normal(size=(n, d))
    y = x @ [3, -2, 1] + random.normal(size=n)
    weights = random.uniform(1, 2, n)
    labels = {name: random.integers(10, size=n) for name in ("unit", "firm", "year")}
    frame = pd.DataFrame({"x": x[:, 0], "y": y, "w": weights, **labels})
    table = pd.DataFrame(x, columns=["size", "age", "floor"])
    return {
        **{name: getattr(linreg, name) for name in linreg.__all__},
        **{"linreg": linreg, "np": np, "pd": pd, "scipy": scipy, "GroupKFold": GroupKFold},
        **{"X": table, "new_X": table, "x": x, "y": y, "n": n, "d": d, "weights": weights, "guess": np.ones(d)},
        **{"frame": frame, "new": frame, "fields": [y, -y], "patient": labels["unit"]},
        **{"embeddings": x, "new_embeddings": x, "labels": np.where(y > 0, "yes", "no")},
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", sorted({each.page for each in SNIPPETS}), ids=lambda page: str(page.relative_to(ROOT)))
def test_snippets_run_and_print_what_they_show(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    # A reader types in a first page whole, so it may take nothing for granted.
    stands_alone = page.parent.name == "start" or page.name == "README.md"
    names = {}
    for snippet in (each for each in SNIPPETS if each.page == page):
        names |= {} if stands_alone else taken_for_granted()
        exec(compile("\n" * (snippet.line - 1) + snippet.code, page, "exec"), names)
        snippet.check_output(capsys.readouterr().out)
