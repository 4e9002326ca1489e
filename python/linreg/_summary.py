"""The statistics of a fit, and their table."""

import html
from collections.abc import Callable, Collection, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from . import _core
from ._arrays import Floats
from ._joint_test import JointTest, joint_test

Value = TypeVar("Value")

COVARIANCES = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac")

# The bit of linreg::Reason that says there is no intercept. The table then has no row for one.
_NO_INTERCEPT = 1
# Likewise for absorbed categories, which span the constant.
_ABSORBED = 1 << 15


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)


def _number(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.6g}"


class Deferred:
    """Statistics that the extension holds, or has yet to work out. They are pickled as a dictionary."""

    def __init__(self, source: _core.Summary | Callable[[], dict[str, Any]]) -> None:
        self._held: _core.Summary | Callable[[], dict[str, Any]] | dict[str, Any] = source

    def worked_out(self) -> _core.Summary | dict[str, Any]:
        held = self._held
        if callable(held):
            held = self._held = held()
        return held

    def members(self) -> dict[str, Any]:
        held = self.worked_out()
        return held.members() if isinstance(held, _core.Summary) else held

    def __getitem__(self, name: str) -> Any:
        return self.worked_out()[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.members(),)


class _OnFirstUse(Generic[Value]):
    """An attribute of a summary, which `make` finds from its name. Converting all takes longer than a small fit."""

    def __init__(self, make: Callable[["Summary", str], Value]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, summary: "Summary", owner: type | None = None) -> Value:
        if summary is None:
            return self
        value = summary.__dict__[self._name] = self._make(summary, self._name)
        return value


def _all_members(summary: "Summary", _: str) -> dict[str, Any]:
    return summary._source.members() if isinstance(summary._source, Deferred) else summary._source


def _as_stored(summary: "Summary", name: str) -> Any:
    return summary._source[name]


def _copied(summary: "Summary", name: str) -> Floats:
    values: Floats = summary._source[name].copy()
    return values


def _of_targets(summary: "Summary", name: str) -> Any:
    return summary._for_targets(summary._source[name])


def _of_columns(summary: "Summary", name: str) -> Floats:
    values: Floats = summary._source[name]["coefficients"].reshape(summary._shape).copy()
    return values


def _of_intercept(member: str) -> _OnFirstUse[Any]:
    return _OnFirstUse(lambda summary, _: summary._for_targets(summary._source[member]["intercepts"]))


class Summary:
    """Members have the shape of `coef_` or of `intercept_`. NaN marks what cannot be estimated, and `reasons` says why.

    `lower` and `upper` bound 95% intervals. Tests use Student's t, with `df_test` degrees of freedom.
    """

    _source: dict[str, Any] | Deferred
    _shape: tuple[int, ...]

    rank: _OnFirstUse[int] = _OnFirstUse(_as_stored)
    df_residual: _OnFirstUse[float] = _OnFirstUse(_as_stored)
    covariance_kind = _OnFirstUse(lambda self, _: str(COVARIANCES[self._source["covariance"]]))
    coefficients = _OnFirstUse(lambda self, name: _copied(self, name).reshape(self._shape))
    intercept = _OnFirstUse(lambda self, _: _of_targets(self, "intercepts"))
    std_errors = _OnFirstUse(_of_columns)
    t_values = _OnFirstUse(_of_columns)
    p_values = _OnFirstUse(_of_columns)
    lower = _OnFirstUse(_of_columns)
    upper = _OnFirstUse(_of_columns)
    intercept_std_error = _of_intercept("std_errors")
    intercept_t_value = _of_intercept("t_values")
    intercept_p_value = _of_intercept("p_values")
    intercept_lower = _of_intercept("lower")
    intercept_upper = _of_intercept("upper")
    variance_inflation = _OnFirstUse(_copied)
    noise_variance = _OnFirstUse(_of_targets)
    residual_std = _OnFirstUse(_of_targets)
    log_likelihood = _OnFirstUse(_of_targets)
    aic = _OnFirstUse(_of_targets)
    bic = _OnFirstUse(_of_targets)
    r_squared = _OnFirstUse(_of_targets)
    adjusted_r_squared = _OnFirstUse(_of_targets)
    f_statistic = _OnFirstUse(_of_targets)
    f_p_value = _OnFirstUse(_of_targets)
    _members = _OnFirstUse(_all_members)

    # The number of levels of each absorbed category, by its name. A summary that was pickled before categories could be
    # absorbed has these defaults.
    absorbed: dict[Any, int] = {}  # noqa: RUF012
    within_r_squared: Any = None
    singletons = 0

    def __init__(
        self,
        source: dict[str, Any] | Deferred,
        names: list[str],
        shape: tuple[int, ...],
        has_intercept: bool,
        absorbed: Collection[Any] = (),
    ) -> None:
        self.rows: int = source["rows"]  # This works out a stream's statistics, so that any error is raised here.
        self._source, self._shape, self._has_intercept = source, shape, has_intercept
        self.feature_names = names
        self.absorbed = {}
        if absorbed:
            self.absorbed = {name: len(effects["levels"]) for name, effects in zip(absorbed, source["effects"])}
            self.within_r_squared = _of_targets(self, "within_r_squared")
            self.singletons = source["singletons"]

    def _for_targets(self, values: Floats) -> Any:
        return values[0] if len(self._shape) == 1 else values.copy()

    # Version 0.1 stored none of the members behind these properties, so each falls back on what that version did.

    @property
    def df_test(self) -> float:
        """G - 1 for G clusters, and otherwise `df_residual`. Infinity stands for the normal distribution."""
        return float(self._members.get("df_test", self.df_residual if self.covariance_kind == "classical" else np.inf))

    @property
    def has_constant(self) -> bool:
        """Whether there is an intercept, or the columns span a constant. If not, R² and F measure y about zero."""
        return bool(self._members.get("has_constant", self._has_intercept))

    @property
    def rows_of_weight_zero(self) -> int:
        """They are not among `rows`."""
        return int(self._members.get("rows_of_weight_zero", 0))

    @property
    def reasons(self) -> list[str]:
        """A sentence for each cause of NaN."""
        return _core.explain(self._members.get("reasons", 0))

    @property
    def lags(self) -> int | None:
        """Of Newey-West errors."""
        return int(self._members["lags"]) if self.covariance_kind == "hac" else None

    @property
    def cluster_counts(self) -> tuple[int, ...]:
        """How many clusters have weight, in each way."""
        return tuple(map(int, self._members.get("cluster_counts", ())))

    @property
    def durbin_watson(self) -> Any:
        """Of the weighted residuals. None unless the fit had `durbin_watson=True` or `covariance="hac"`."""
        values = self._members.get("durbin_watson", ())
        return None if len(values) == 0 else values[0] if self.coefficients.ndim == 1 else values.copy()

    def test(self, restrictions: Any, values: Any = None, *, target: int = 0) -> JointTest:
        """Wald's F test of linear restrictions on one target's estimates, under the covariance of this summary.

        Give text, such as "size = 0.5, age = 0", or a list of such texts. Or give a matrix with a row for each
        restriction and a column for each coefficient, then optionally one for the intercept, and `values` for the rows.
        """
        return joint_test(self._members, self.feature_names, restrictions, values, target)

    def _notes(self, names: list[str]) -> Iterator[str]:
        left_out = (
            f" ({self.rows_of_weight_zero} more left out for a weight of zero)" if self.rows_of_weight_zero else ""
        )
        tests = f", tests on {self.df_test:.15g} degrees of freedom" if 0 < self.df_test < np.inf else ""
        kind = "two-way cluster" if len(self.cluster_counts) == 2 else self.covariance_kind
        lags = "" if self.lags is None else f" with {self.lags} lag{'s' * (self.lags != 1)}"
        yield f"{self.rows} rows{left_out}, rank {self.rank}, {kind} standard errors{lags}{tests}"
        if self.absorbed:
            yield "Absorbed: " + ", ".join(f"{_printable(str(name))} ({n} levels)" for name, n in self.absorbed.items())
        if self.singletons:
            yield f"Rows left out for being alone in a level: {self.singletons}"
        for involved, exact in self._members["dependencies"]:
            yield f"{'Dependent' if exact else 'Nearly dependent'}: {', '.join(names[j] for j in involved)}"
        if not self.has_constant:
            yield "There is no constant, so R² and F measure y about zero."
        elif not self._has_intercept and not self.absorbed:
            yield "The columns span a constant, so R² and F measure y about its mean."
        yield from _core.explain(self._members.get("reasons", 0) & ~(_NO_INTERCEPT | _ABSORBED))

    def covariance(self, target: int = 0) -> Floats:
        """Of one target's estimates, the intercept last."""
        return np.reshape(_core.covariance(self._members, target), (len(self.feature_names) + 1, -1))

    def _tables(self) -> Iterator[tuple[list[list[str]], list[str]]]:
        """For each target, the cells and the notes below them."""
        members, d = self._members, len(self.feature_names)
        test = "z" if self.df_test == np.inf else "t"
        columns = [members] + [members[name] for name in ("std_errors", "t_values", "p_values", "lower", "upper")]
        names = [_printable(name) for name in self.feature_names]
        measures = {"R²": "r_squared", "residual SD": "residual_std", "F": "f_statistic", "AIC": "aic", "BIC": "bic"}
        if self.durbin_watson is not None:
            measures["Durbin-Watson"] = "durbin_watson"
        if self.absorbed:
            measures = {"R²": "r_squared", "within R²": "within_r_squared", **measures}
        for t in range(len(members["intercepts"])):
            cells = [["", "Estimate", "Std. error", test, f"P(>|{test}|)", "2.5 %", "97.5 %"]]
            if self._has_intercept and not self.absorbed:
                cells.append(["(intercept)"] + [_number(column["intercepts"][t]) for column in columns])
            for j, name in enumerate(names):
                cells.append([name] + [_number(column["coefficients"][t * d + j]) for column in columns])
            fit = ", ".join(f"{label} {_number(members[key][t])}" for label, key in measures.items())
            yield cells, [fit, *self._notes(names)]

    def __repr__(self) -> str:
        parts = []
        for cells, notes in self._tables():
            width = max(len(row[0]) for row in cells)
            lines = [row[0].ljust(width) + "".join(cell.rjust(14) for cell in row[1:]) for row in cells]
            parts.append("\n".join([*lines, "", *notes]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        # These classes keep a notebook from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self._html()}</div>'

    def _html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

        return "".join(
            f"<table>{line(cells[0], 'th')}{''.join(line(row, 'td') for row in cells[1:])}</table>"
            f"<p>{'<br>'.join(map(html.escape, notes))}</p>"
            for cells, notes in self._tables()
        )
