"""Least squares from a formula and a frame."""

import html
import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Floats
from ._estimators import LinearRegression
from ._summary import Summary, _printable

# pandas and formulaic are slow to import, so the modules that need them are imported on first use.
if TYPE_CHECKING:
    from ._design import Design, Flags
    from ._frames import Frame

_TABLE = {
    "estimate": ("coefficients", "intercept"),
    "std_error": ("std_errors", "intercept_std_error"),
    "t_value": ("t_values", "intercept_t_value"),
    "p_value": ("p_values", "intercept_p_value"),
    "lower": ("lower", "intercept_lower"),
    "upper": ("upper", "intercept_upper"),
}


class FormulaSummary(Summary):
    """What `ols` gives: a `Summary` that also predicts, and converts to a frame.

    `feature_names` names the columns of X, and `term_columns` gives those of each term by their positions.
    `rows_left_out` counts the rows with a missing value. `effects` has those of each absorbed category.
    """

    def __init__(self, formula: str, design: "Design", model: LinearRegression, frame: "Frame", kept: "Flags") -> None:
        vars(self).update(vars(model.summary()))
        self.formula = formula
        self.feature_names = list(design.names)
        self.target_names = [target.name for target in design.targets]
        self.term_columns = design.term_columns
        self.rows_left_out = frame.rows - int(np.count_nonzero(kept))
        self.effects = getattr(model, "effects_", {})
        self._design, self._model, self._is_polars = design, model, frame.is_polars

    def predict(self, frame: Any) -> Any:
        """The left side as it is written, so log(y) and not y, for each row: missing where the row has a gap.

        It is a Series of the frame's library, with its index, or a frame if there are several targets.
        """
        from ._frames import Frame

        new = Frame(frame)
        x, absorb, kept = self._design.new_matrix(new)
        return self._beside(new, kept, self._model.predict(x, absorb=absorb) if len(x) else np.nan)

    def predict_interval(
        self, frame: Any, kind: str = "prediction", confidence: float = 0.95, weights: Any = None
    ) -> tuple[Any, Any]:
        """The lower and upper bounds for one new value ("prediction") or for the mean ("confidence").

        `weights` are those of the new rows, as in `ols`. The default is the mean weight in training.
        """
        from ._frames import Frame

        new = Frame(frame)
        w = None if weights is None else new.weights(weights)
        x, _, kept = self._design.new_matrix(new, None if w is None else w > 0)
        if len(x) == 0:
            return self._beside(new, kept, np.nan), self._beside(new, kept, np.nan)
        lower, upper = self._model.predict_interval(x, kind, confidence, None if w is None else w[kept])
        return self._beside(new, kept, lower), self._beside(new, kept, upper)

    def _beside(self, frame: "Frame", kept: "Flags", values: Floats | float) -> Any:
        columns = np.full((len(self.target_names), frame.rows), np.nan)
        columns[:, kept] = np.transpose(values)
        return frame.beside(dict(zip(self.target_names, columns)))

    def to_frame(self) -> Any:
        """The table, in the library of the fitted frame. The terms are pandas' index, or Polars' first column."""
        import pandas as pd

        k, first = len(self.target_names), 0 if self._has_intercept and not self.absorbed else 1
        terms = ["(intercept)", *self.feature_names][first:]
        labels = {"target": [name for name in self.target_names for _ in terms]} if k > 1 else {}
        labels["term"] = terms * k
        columns: dict[str, Any] = dict(labels)
        for title, (of_terms, of_intercept) in _TABLE.items():
            values = np.column_stack([np.ravel(getattr(self, of_intercept)), np.atleast_2d(getattr(self, of_terms))])
            columns[title] = values[:, first:].ravel()
        if self._is_polars:
            return importlib.import_module("polars").DataFrame(columns, nan_to_null=True)
        return pd.DataFrame(columns).set_index(list(labels))

    def _notes(self, names: list[str]) -> Iterator[str]:
        yield from super()._notes(names)
        if self.rows_left_out:
            yield f"{self.rows_left_out} row{'s' * (self.rows_left_out > 1)} left out for a missing value"

    def _tables(self) -> Iterator[tuple[list[list[str]], list[str]]]:
        for target, (cells, notes) in zip(self.target_names, super()._tables()):
            cells[0][0] = _printable(target) if len(self.target_names) > 1 else ""
            yield cells, notes

    def __repr__(self) -> str:
        return f"{_printable(self.formula)}\n\n{super().__repr__()}"

    def _html(self) -> str:
        return f"<p><code>{html.escape(_printable(self.formula))}</code></p>{super()._html()}"


def ols(
    formula: str,
    frame: Any,
    *,
    weights: Any = None,
    covariance: str | None = None,
    clusters: Any = None,
    lags: int | None = None,
    durbin_watson: bool = False,
    device: str = "auto",
    rank_tolerance: float = 0.0,
    context: Mapping[str, Any] | None = None,
) -> FormulaSummary:
    """Fits a formula such as "log(rent) ~ size*zone + I(age**2) | city" to a pandas or Polars frame.

    `weights` and `clusters` are names of columns, or have a value for each row; a list of two gives two-way clusters. A
    row with a missing value in any of those, or in a column of the formula, is left out. `covariance` is "cluster" by
    default if there are `clusters`, "hac" if there are `lags`, and otherwise "classical". The other options are those
    of `LinearRegression`. `context` holds further functions and values that the formula may use.

    The calls in a formula run as Python code, so take no formula from someone whom you do not trust.
    """
    from ._design import Design, absorbed_labels, complete_rows
    from ._frames import Frame

    if not isinstance(formula, str):
        raise TypeError(f"the formula comes first, as text, not as {type(formula).__name__}")
    data = Frame(frame)
    cluster_columns = data.split(clusters)
    reserved = [name for name in (weights, *cluster_columns) if isinstance(name, str)]
    design = Design(formula, data, reserved, context or {})
    targets, factors = design.values(design.targets, data), design.values(design.factors, data)
    absorbed = design.values(design.absorbed, data, as_labels=True)
    w = None if weights is None else data.weights(weights)
    cluster_codes = [data.codes(column, "clusters") for column in cluster_columns]

    gaps = [(values.factor.name, values.gaps()) for values in targets + factors + absorbed]
    gaps += [("clusters", codes < 0) for codes in cluster_codes] + ([] if w is None else [("weights", np.isnan(w))])
    kept = complete_rows(gaps)
    y = np.column_stack([values.as_target(kept) for values in targets])
    x = design.matrix(factors, kept, data)

    model = LinearRegression(
        fit_intercept=design.intercept,
        device=device,
        covariance=covariance or ("cluster" if cluster_codes else "classical" if lags is None else "hac"),
        statistics=True,
        rank_tolerance=rank_tolerance,
        allow_no_features=True,
        lags=lags,
        durbin_watson=durbin_watson,
    )
    labels = np.column_stack([codes[kept] for codes in cluster_codes]) if cluster_codes else None
    model.fit(
        x,
        y[:, 0] if len(targets) == 1 else y,
        None if w is None else w[kept],
        labels,
        absorb=absorbed_labels(absorbed, kept),
    )
    return FormulaSummary(formula, design, model, data, kept)
