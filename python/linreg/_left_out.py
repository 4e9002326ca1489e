"""Each row's error when it is left out of a ridge fit, for any number of penalties at about the cost of one.

The extension's search gives only the sums of their squares, which is not enough for a scorer or for `cv_results_`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from . import _core
from ._arrays import Floats, to_problem
from ._estimators import fit_own_penalties
from ._libraries import as_doubles, export, is_bfloat16, on_gpu, to_host
from ._sparse import is_sparse, parts_of

# Below this, 1 - leverage has lost half of its digits, and the row is left out of a fit of its own.
_LEAST_GAP = 1e-7
# Past this condition, the rows' Gram matrix has lost half of its digits, and the rows themselves are decomposed.
_MOST_CONDITION = 1e8
# X is centred in a copy where predictions from X as it lies would cancel by more than this factor.
_MOST_CANCELLATION = 1e4
# A sum over rows whose weights differ by more than this factor keeps too few digits of the light ones.
_MOST_WEIGHT_RATIO = 1e4
# Smaller entries of a unit vector that relates some rows are rounding, which a small penalty would magnify.
_RELATION_NOISE = 1e-13
# These bound the memory of a block of rows, and of the predictions that one pass makes.
_BLOCK_VALUES = 2**21
_MODELS_PER_PASS = 64


def _on_host(x: Any) -> Any:
    """In float64, as a NumPy array or a CSR array of SciPy's."""
    if is_sparse(x):
        (is_csc, *shape), arrays = parts_of(x)
        values, offsets, indices = map(to_host, arrays)
        kind = sparse.csc_array if is_csc else sparse.csr_array
        return kind((values, indices, offsets), shape, np.float64, copy=True).tocsr()
    x = to_host(as_doubles(x) if on_gpu(x) else x)
    if is_bfloat16(x.dtype):
        x = (x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(x, np.float64)


def _left_singular(rows: Floats) -> tuple[Floats, Floats]:
    """The squared singular values and left vectors. Long columns come first, so that QR keeps the short ones."""
    ordered = rows[:, np.argsort(-np.abs(rows).max(axis=0))]
    vectors, roots, _ = np.linalg.svd(np.transpose(np.linalg.qr(ordered.T, "r")))
    return np.pad(roots**2, (0, len(rows) - len(roots))), vectors


class LeftOutRows:
    """A ridge problem whose `x` has been through `to_floats`. `y` is n x k; it and the weights are on the host."""

    def __init__(self, x: Any, y: Floats, weights: Any, intercept: bool, device: _core.Device) -> None:
        self._x, self._intercept, self._device = _on_host(x) if is_sparse(x) else x, intercept, device
        self._weights = np.ones(len(y)) if weights is None else weights.astype(np.float64).ravel()
        self._is_weighted = weights is not None
        if np.count_nonzero(self._weights) < 2:
            raise ValueError("leave-one-out needs two rows of positive weight")
        self._y = y - np.average(y, axis=0, weights=self._weights) if intercept else y

    def errors(self, alphas: Floats) -> Iterator[Floats]:
        """For each penalty in turn, y less the prediction from all other rows."""
        is_wide = np.count_nonzero(self._weights) <= self._x.shape[1] + self._intercept
        return self._by_rows(alphas) if is_wide else self._by_columns(alphas)

    def _problem(self, y: Floats, weights: Any, alpha: float) -> _core.Problem:
        return to_problem(self._x, y, weights, alpha, self._intercept, self._device)

    def _predict(self, x: Any, coefficients: Floats, intercepts: Floats) -> Floats:
        out = np.empty((x.shape[0], len(intercepts)))
        _core.predict(export(x), np.ascontiguousarray(coefficients), intercepts, self._device, out)
        return out

    def _by_a_fit(self, rows: Any, alpha: float) -> Floats:
        """The errors of these rows, when all are left out together."""
        weights = self._weights.copy()
        weights[rows] = 0
        fit = _core.fit(self._problem(self._y, weights, alpha))
        return np.asarray(self._y[rows] - self._predict(self._x[rows], fit["coefficients"], fit["intercepts"]))

    def _whitening(self, alpha: float) -> tuple[Floats, Floats]:
        """A centre, and B with B B^T = (G + alpha P)^-1, for the Gram matrix G and penalty P of [1, X - centre]."""
        problem = self._problem(self._y[:, 0], self._weights if self._is_weighted else None, alpha)
        found = _core.summarize(problem, {}).members()["uncertainty"]
        basis = found["basis"].reshape(-1, 1 + self._x.shape[1]).T
        return found["centre"], basis[:, basis.any(axis=0)]

    def _spectrum(self, alphas: Floats) -> tuple[Floats, Floats, Floats]:
        """A centre, a basis B and filters f, such that (G + alpha P)^-1 = B diag(f) B^T for each penalty.

        One rotation makes that matrix diagonal at the least and the largest penalty, and so at those between, whose
        G + alpha P are weighted means of the two.
        """
        least, most = alphas.min(), alphas.max()
        centre, basis = self._whitening(least)
        if least == most or basis.size == 0:
            return centre, basis, np.ones((basis.shape[1], len(alphas)))
        used = basis.any(axis=1)
        rotation, roots, _ = np.linalg.svd(np.linalg.solve(basis[used], self._whitening(most)[1][used]))
        shrunk, share = np.maximum(roots[:, None] ** 2, np.finfo(float).tiny), (alphas - least) / (most - least)
        return centre, basis @ rotation, shrunk / ((1 - share) * shrunk + share)

    def _refined_fits(self, x: Any, alphas: Floats) -> tuple[Floats, Floats]:
        """The coefficients and intercepts of all targets, for each penalty in turn."""
        y = np.tile(self._y, len(alphas))
        problem = to_problem(x, y, self._weights, 0.0, self._intercept, self._device)
        fit = fit_own_penalties(problem, np.repeat(alphas, self._y.shape[1]))
        return fit["coefficients"].reshape(y.shape[1], -1), fit["intercepts"]

    def _by_columns(self, alphas: Floats) -> Iterator[Floats]:
        """The error is the residual over 1 - leverage (Allen, 1974)."""
        x, y, weights = self._x, self._y, self._weights
        centre, basis, filters = self._spectrum(alphas)
        cancellation = (np.abs(centre) @ np.abs(basis[1:])).max(initial=0) * np.sqrt(weights.sum())
        if cancellation > _MOST_CANCELLATION and not is_sparse(x):
            x, centre = _on_host(x) - centre, np.zeros_like(centre)
        slopes, offsets = np.ascontiguousarray(basis[1:].T), basis[0] - centre @ basis[1:]

        (n, k), width = y.shape, len(offsets)
        is_even = weights.max() <= _MOST_WEIGHT_RATIO * weights[weights > 0].min()
        gaps, products = np.ones((n, len(alphas))), np.zeros((width, k))
        step = max(_BLOCK_VALUES // max(width, 1), width)
        for first in range(0, n if width else 0, step):
            block = slice(first, first + step)
            q = self._predict(x[block], slopes, offsets)
            if is_even:
                products += q.T @ (weights[block, None] * y[block])
            gaps[block] -= weights[block, None] * (np.square(q, out=q) @ filters)

        def models(chosen: slice) -> tuple[Floats, Floats]:
            if not is_even:
                return self._refined_fits(x, alphas[chosen])
            coordinates = np.concatenate([products.T * each for each in filters.T[chosen]])
            return coordinates @ slopes, coordinates @ offsets

        step = max(_MODELS_PER_PASS // k, 1)
        for at, alpha in enumerate(alphas):
            if at % step == 0:
                fitted = self._predict(x, *models(slice(at, at + step))).reshape(n, -1, k)
            errors = (y - fitted[:, at % step]) / np.maximum(gaps[:, at, None], _LEAST_GAP)
            for row in np.flatnonzero(gaps[:, at] < _LEAST_GAP):
                errors[[row]] = self._by_a_fit([row], alpha)
            yield errors

    def _eigenpairs_of_rows(self, counted: Any, least: float) -> tuple[Floats, Floats]:
        """Of the Gram matrix K of the weighted rows. With an intercept, those that are orthogonal to the constant."""
        x, weights = _on_host(self._x)[counted], self._weights[counted]
        roots, skipped = np.sqrt(weights)[:, None], int(self._intercept)
        # A Householder reflection takes the constant to the first row, which is then dropped.
        normal = roots / np.linalg.norm(roots)
        normal[0] += 1
        normal *= skipped / np.sqrt(normal[0])

        def reflected(matrix: Floats) -> Floats:
            matrix -= normal * (normal.T @ matrix)
            return matrix

        def reduced(rows: Floats) -> Floats:
            rows -= skipped * (weights @ rows) / weights.sum()
            rows *= roots
            return reflected(rows)[skipped:]

        if is_sparse(x):
            gram = roots * (x @ x.T).toarray() * roots.T
            size = gram.trace()
            values, vectors = np.linalg.eigh(reflected(reflected(gram).T)[skipped:, skipped:])
        else:
            x = reduced(x)
            values, vectors = np.linalg.eigh(x @ x.T)
            size = values[-1]
        if size > _MOST_CONDITION * (values[0] + least):
            values, vectors = _left_singular(reduced(x[:, np.unique(x.indices)].toarray()) if is_sparse(x) else x)
        vectors = reflected(np.pad(vectors, ((skipped, 0), (0, 0))))
        vectors[(np.abs(vectors) < _RELATION_NOISE) & (values < _RELATION_NOISE**2 * size)] = 0
        return values, vectors

    def _by_rows(self, alphas: Floats) -> Iterator[Floats]:
        """With A = (K + alpha I)^-1, the error is (A y)_i / A_ii, and nothing cancels (Rifkin and Lippert, 2007)."""
        counted, weightless = np.flatnonzero(self._weights), np.flatnonzero(self._weights == 0)
        values, vectors = self._eigenpairs_of_rows(counted, alphas.min())
        roots, filters = np.sqrt(self._weights[counted, None]), 1 / (values[:, None] + alphas)
        products, divisors = vectors.T @ (roots * self._y[counted]), roots * (vectors**2 @ filters)
        for at, alpha in enumerate(alphas):
            errors = np.empty_like(self._y)
            errors[counted] = vectors @ (filters[:, at, None] * products) / divisors[:, at, None]
            if weightless.size > 0:
                errors[weightless] = self._by_a_fit(weightless, alpha)
            yield errors
