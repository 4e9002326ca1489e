"""The ridge search and the linear probe on embeddings. Give the shapes and targets to peers.py."""

from typing import Any

import linreg
import numpy as np
from contests import Calls, Contest, Shape, contest, random
from sklearn import linear_model

PENALTIES = np.logspace(-2, 5, 20)


def embeddings(shape: Shape, *, normalised: bool = False) -> tuple[Any, Any]:
    """Singular values fall as rank^-0.7, about a large mean. Each target has its own level of noise."""
    rank = min(shape.n, shape.d)
    directions = np.linalg.qr(random.normal(size=(shape.d, rank)))[0].T
    x = random.normal(size=(shape.n, rank)) * np.arange(1, rank + 1) ** -0.7 @ directions
    x = x / x.std() + random.normal(size=shape.d)
    if normalised:  # As a layer norm leaves them: one relation holds, and three columns hardly vary.
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True) * random.uniform(0.5, 2, shape.d)
        x[:, :3] *= [1e-9, 1e-20, 1e-32]
    y = x @ random.normal(size=(shape.d, shape.k)) / shape.d**0.5
    y += random.normal(size=y.shape) * np.logspace(-1, 1, shape.k)
    return np.asarray(x, shape.dtype, shape.order), np.asarray(y, shape.dtype, shape.order)


def against_scikit_learn(name: str, x: Any, y: Any, member: str, **options: Any) -> Contest:
    def call(module: Any) -> Any:
        return lambda: getattr(getattr(module, name)(**options).fit(x, y), member)

    calls: Calls = {"linreg": call(linreg), "scikit-learn": call(linear_model)}
    return calls, getattr(getattr(linear_model, name)(**options).fit(x.astype(float), y.astype(float)), member)


@contest
def search_each_target(shape: Shape) -> Contest:
    return against_scikit_learn("RidgeCV", *embeddings(shape), "best_score_", alphas=PENALTIES, alpha_per_target=True)


@contest
def search_normalised(shape: Shape) -> Contest:
    return against_scikit_learn("RidgeCV", *embeddings(shape, normalised=True), "best_score_", alphas=PENALTIES)


@contest
def search_repeated_row(shape: Shape) -> Contest:
    x, y = embeddings(shape)
    x[-1] = x[0]
    return against_scikit_learn("RidgeCV", x, y, "best_score_", alphas=PENALTIES)


@contest
def ridge_embeddings(shape: Shape) -> Contest:
    return against_scikit_learn("Ridge", *embeddings(shape), "coef_")


@contest
def ridge_normalised(shape: Shape) -> Contest:
    return against_scikit_learn("Ridge", *embeddings(shape, normalised=True), "coef_")


@contest
def penalty_for_each_target(shape: Shape) -> Contest:
    return against_scikit_learn("Ridge", *embeddings(shape), "coef_", alpha=np.logspace(-1, 4, shape.k))


@contest
def linear_probe(shape: Shape) -> Contest:
    x, y = embeddings(shape)
    return against_scikit_learn("RidgeClassifierCV", x, (y / y.std(axis=0)).argmax(axis=1), "coef_", alphas=PENALTIES)
