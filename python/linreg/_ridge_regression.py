"""Ridge as a function."""

from typing import Any

from ._estimators import Ridge


def ridge_regression(
    X: Any,
    y: Any,
    alpha: Any,
    *,
    sample_weight: Any = None,
    solver: str = "auto",
    max_iter: int | None = None,
    tol: float = 1e-4,
    verbose: Any = 0,
    positive: bool = False,
    random_state: Any = None,
    return_n_iter: bool = False,
    return_intercept: bool = False,
    check_input: bool = True,
    mask: Any = None,
    device: str = "auto",
) -> Any:
    """The `coef_` of `Ridge`, and on request its `n_iter_` and `intercept_`. Only then is an intercept fitted.

    The answer is the exact one for any `solver`, but the name must be one that scikit-learn allows for the problem.
    """
    if solver != "auto":
        if positive and solver != "lbfgs":
            raise ValueError(f"When positive=True, only 'lbfgs' solver can be used, not {solver!r}. Use 'auto'")
        if return_intercept and solver != "sag":
            raise ValueError(f"In Ridge, only 'sag' solver can directly fit the intercept, not {solver!r}. Use 'auto'")
    model = Ridge(
        alpha,
        fit_intercept=return_intercept,
        max_iter=max_iter,
        tol=tol,
        solver=solver,
        positive=positive,
        device=device,
        statistics=False,
    ).fit(X, y, sample_weight, mask=mask)
    more = [model.n_iter_] * return_n_iter + [model.intercept_] * return_intercept
    return (model.coef_, *more) if more else model.coef_
