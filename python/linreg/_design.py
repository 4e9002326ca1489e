"""From a frame to the matrices of a formula.

formulaic evaluates each factor and codes the terms. Between those steps the rows and the levels are chosen here, since
formulaic would drop the log of a negative number as a gap, keep levels that have no rows, and give an unseen level the
first one's prediction.
"""

import builtins
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser import types
from formulaic.transforms import TRANSFORMS, C, stateful_transform
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval
from numpy.typing import NDArray

from ._arrays import Floats
from ._frames import Frame, as_quantities, to_series
from ._labels import Codes
from ._terms import Factor, Parser, Term

Flags = NDArray[np.bool_]

# Dummies are dense, so a term with more levels is a mistake, such as a column of names, or wants absorbing.
_MOST_LEVELS = 10_000
# formulaic holds several copies of what it codes, so it gets this many values at a time. Its cost for each column and
# call is that of thousands of rows, which sets the least height.
_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 1 << 21, 1 << 13
# It marks the names that formulaic sees, so that a column named 1 or Intercept is not taken for the intercept.
_MARK = "\0"


@dataclass
class _Category:
    """Labels, with the other arguments of formulaic's `C`."""

    labels: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


def _past_gaps(transform: Any) -> Any:
    """formulaic's transforms that take a mean would spread one gap to all rows."""

    def apply(data: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        if not _state:
            transform(data[np.isfinite(data)], *arguments, _state=_state, **options)
        return transform(data, *arguments, _state=_state, **options)

    return stateful_transform(apply)


_FUNCTIONS = {
    **{name: getattr(builtins, name) for name in ("abs", "bool", "float", "int", "pow", "range", "round", "str")},
    **{
        name: value for name, value in TRANSFORMS.items() if name not in ("hashed", "encode_contrasts")
    },  # `C` does that.
    **{name: _past_gaps(TRANSFORMS[name]) for name in ("center", "scale", "standardize")},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "sin", "cos")},
    "C": _Category,
}


def _evaluate(factor: Factor, frame: Frame, context: Mapping[str, Any]) -> Any:
    if factor.code is None:
        return frame.column(factor.name)
    variables = {
        variable: frame.column(name) if in_category else as_quantities(frame.column(name))
        for variable, (name, in_category) in factor.variables.items()
    }
    try:
        with np.errstate(all="ignore"):  # Whether a value matters is known only when the rows are.
            return stateful_eval(factor.code, {**_FUNCTIONS, **context, **variables}, None, factor.state, None)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        text = [name for variable, (name, _) in factor.variables.items() if variables[variable].dtype != np.float64]
        cause = (
            f"column {text[0]!r} does not hold numbers ({error})" if text and isinstance(error, TypeError) else error
        )
        raise ValueError(f"cannot compute {factor.name!r}: {cause}") from error


class Values:
    """A factor's values in all rows of a frame: a `category`, or else `numbers`, which may have several columns."""

    def __init__(self, factor: Factor, frame: Frame, context: Mapping[str, Any], *, as_labels: bool = False) -> None:
        self.factor, self._frame = factor, frame
        self.category: _Category | None = None
        self.numbers: dict[Any, Floats] = {}
        self._metadata = None  # How formulaic names several columns.
        value = _evaluate(factor, frame, context)
        if isinstance(value, _Category):
            self.category = value
        elif as_labels or factor.levels is not None:
            self.category = _Category(value)
        elif isinstance(columns := as_columns(value), dict):
            self._metadata = getattr(value, "__formulaic_metadata__", None)
            self.numbers = {key: np.asarray(part, np.float64) for key, part in columns.items() if str(key)[:2] != "__"}
        else:
            self._classify(as_quantities(to_series(getattr(value, "__wrapped__", value))))
        if self.category:
            self._labels = pd.Categorical(to_series(self.category.labels))
        if any(len(part) != frame.rows for part in ([self._labels] if self.category else self.numbers.values())):
            raise ValueError(f"{factor.name!r} does not have a value for each row")

    def _classify(self, column: Any) -> None:
        if column.dtype == np.float64:
            self.numbers = {None: column.to_numpy()}
        elif (kind := pd.api.types.infer_dtype(column)) in ("string", "bytes", "categorical"):
            self.category = _Category(column)
        else:
            raise ValueError(
                f"{self.factor.name!r} holds {kind} values, which are neither numbers nor text. Convert them to "
                "numbers, in a unit of your choice, or make them levels with C()"
            )

    def _undefined(self) -> Flags:
        if self.category:
            return np.asarray(self._labels.codes < 0)
        return np.asarray(np.any([np.isnan(part) for part in self.numbers.values()], axis=0))

    def gaps(self) -> Flags:
        """The rows in which a column has a gap, since a comparison or a branch would hide it from the factor."""
        if self.factor.code is None or self.factor.minds_gaps:
            return self._undefined()
        gaps = self._undefined() if self.category else np.zeros(self._frame.rows, bool)
        for name in self.factor.columns:
            gaps |= self._frame.column(name).isna().to_numpy()
        return gaps

    def require_finite(self, kept: Flags) -> None:
        for part in self.numbers.values():
            if not np.any(bad := kept & ~np.isfinite(part)):
                continue
            row = int(np.argmax(bad))
            inputs = "; ".join(f"{name!r} is {self._frame.column(name)[row]}" for name in self.factor.columns)
            raise ValueError(
                f"{self.factor.name!r} is {'undefined' if np.isnan(part[row]) else 'infinite'} in "
                f"{self._frame.row_name(row)}{f', where {inputs}' if self.factor.code and inputs else ''}"
            )

    def as_target(self, kept: Flags) -> Floats:
        if None not in self.numbers:
            raise ValueError(f"the target {self.factor.name!r} must be one column of numbers")
        self.require_finite(kept)
        return self.numbers[None][kept]

    def codes(self, kept: Flags) -> Codes:
        """Each kept row's place among the factor's levels. In a fit, those are the levels of these rows."""
        assert self.category is not None
        factor, found, codes = self.factor, self._labels.categories, self._labels.codes[kept]
        if factor.levels is None:
            given = self.category.levels
            used = found[np.bincount(codes, minlength=len(found)) > 0]
            factor.levels = used.tolist() if given is None else list(given)
        places: Codes = pd.Index(factor.levels, object, tupleize_cols=False).get_indexer(found.astype(object))[codes]
        if np.any(unseen := places < 0):
            row = int(np.flatnonzero(kept)[np.argmax(unseen)])
            raise ValueError(
                f"{self._frame.row_name(row)} has {self._labels[row : row + 1].tolist()[0]!r} for {factor.name!r}, a "
                "level that the model has not seen"
            )
        return places

    def labels(self, kept: Flags) -> Any:
        codes = self.codes(kept)
        return pd.Series(pd.Categorical.from_codes(codes, self.factor.levels))

    def for_formulaic(self, rows: Any, codes: Codes | None) -> Any:
        """The values in some rows, whose `codes` are given for a category."""
        if self.category:
            labels = pd.Categorical.from_codes(codes, self.factor.levels)
            return C(labels, self.category.contrasts, spans_intercept=self.category.spans_intercept)
        if None in self.numbers:
            return self.numbers[None][rows]
        columns = {key: part[rows] for key, part in self.numbers.items()}
        return formulaic.FactorValues(columns, self._metadata) if self._metadata else columns


def complete_rows(gaps: list[tuple[str, Flags]]) -> Flags:
    """The rows without any of these named gaps. A fit needs some."""
    kept: Flags = ~np.any([flags for _, flags in gaps], axis=0)
    if len(kept) == 0:
        raise ValueError("the frame has no rows")
    if not kept.any():
        count, name = max((np.count_nonzero(flags), name) for name, flags in gaps)
        raise ValueError(f"every row lacks a value; {name!r} lacks {count} of {len(kept)}")
    return kept


def absorbed_labels(absorbed: list[Values], kept: Flags) -> dict[str, Any] | None:
    """As the estimators take them."""
    return {values.factor.name: values.labels(kept) for values in absorbed} or None


class Design:
    """A formula, and after the first call of `matrix` its levels. It pickles without any object of formulaic's."""

    def __init__(self, text: str, frame: Frame, reserved: Iterable[str], context: Mapping[str, Any]) -> None:
        parsed = Parser(text, frame.places, {*_FUNCTIONS, *context}).parse(set(reserved))
        self.targets, self.terms, self.absorbed = parsed.targets, parsed.terms, parsed.absorbed
        self.intercept = parsed.intercept
        self.factors = list(
            {id(part): part for term in self.terms for part in term if not isinstance(part, str)}.values()
        )
        code = " ".join(factor.code or "" for factor in self.targets + self.factors + self.absorbed)
        self.context = {
            name: frame.by_position(value)
            for name, value in context.items()
            if re.search(rf"\b{re.escape(name)}\b", code)
        }
        self.names: list[str] = []  # Of the columns of X.
        self.term_columns: dict[str, list[int]] = {}

    def values(self, factors: list[Factor], frame: Frame, *, as_labels: bool = False) -> list[Values]:
        return [Values(factor, frame, self.context, as_labels=as_labels) for factor in factors]

    def _formula(self) -> Any:
        def converted(part: Factor | str) -> types.Factor:
            if isinstance(part, str):
                return types.Factor(part, eval_method="literal")
            return types.Factor(_MARK + part.name, eval_method="lookup")

        terms: list[Term] = [["1"], *self.terms] if self.intercept else self.terms
        return formulaic.SimpleFormula([types.Term(map(converted, term)) for term in terms])

    def _width_at_most(self) -> int:
        widths = []
        for term in self.terms:
            categories = [part for part in term if not isinstance(part, str) and part.levels is not None]
            widths.append(math.prod(len(part.levels or ()) for part in categories))
            if widths[-1] > _MOST_LEVELS:
                name = ":".join(part.name for part in categories)
                raise ValueError(
                    f"{name!r} has {widths[-1]} levels, and a term may have {_MOST_LEVELS}: absorb it after |"
                )
            for part in categories:
                if len(set(map(str, part.levels or ()))) < len(part.levels or ()):
                    raise ValueError(
                        f"{part.name!r} has levels that are written alike, as 1 and '1' are: give them one type"
                    )
        return sum(widths)

    def matrix(self, factors: list[Values], kept: Flags, frame: Frame) -> Floats:
        """X for the kept rows, of which there must be some. It has no column for the intercept."""
        for values in factors:
            values.require_finite(kept)
            if self.names and values.category and values.factor.levels is None:
                raise ValueError(f"{values.factor.name!r} held numbers in the fit, and now holds text")
        codes = [values.codes(kept) if values.category else None for values in factors]
        rows, formula, skipped = np.flatnonzero(kept), self._formula(), int(self.intercept)
        height = max(_BLOCK_VALUES // (self._width_at_most() + 1), _LEAST_BLOCK_ROWS)
        for first in range(0, len(rows), height):
            block = slice(first, first + height)
            given = {
                _MARK + values.factor.name: values.for_formulaic(
                    rows[block], None if all_codes is None else all_codes[block]
                )
                for values, all_codes in zip(factors, codes)
            }
            with np.errstate(all="ignore"):
                coded = formula.get_model_matrix(
                    pd.DataFrame(index=range(len(rows[block]))), context=given, output="numpy", na_action="ignore"
                )
            if first == 0:
                self._keep_names(coded.model_spec)
                x = np.empty((len(rows), len(self.names)))
            x[block] = np.asarray(coded)[:, skipped:]
            if not np.isfinite(x[block]).all():  # A product of finite factors has overflowed.
                row, column = np.argwhere(~np.isfinite(x[block]))[0]
                raise ValueError(f"{self.names[column]!r} is infinite in {frame.row_name(rows[first + row])}")
        return x

    def new_matrix(self, frame: Frame, wanted: Flags | None = None) -> tuple[Floats, Any, Flags]:
        """X and any absorbed labels, for those of the `wanted` rows that have no gap; and which rows those are."""
        factors = self.values(self.factors, frame) if frame.rows else []
        absorbed = self.values(self.absorbed, frame, as_labels=True) if frame.rows else []
        kept = np.ones(frame.rows, bool) if wanted is None else wanted.copy()
        for values in factors + absorbed:
            kept &= ~values.gaps()
        if not kept.any():
            return np.empty((0, len(self.names))), None, kept
        return self.matrix(factors, kept, frame), absorbed_labels(absorbed, kept), kept

    def _keep_names(self, specification: Any) -> None:
        if self.names:  # Threads may be predicting.
            return
        skipped = int(self.intercept)
        self.names = [name.replace(_MARK, "") for name in specification.column_names[skipped:]]
        for term, columns in list(specification.term_indices.items())[skipped:]:
            name = ":".join(factor.expr.removeprefix(_MARK) for factor in term.factors)
            self.term_columns[name] = [column - skipped for column in columns]
