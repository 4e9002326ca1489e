"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import check_cv

from . import _core
from ._arrays import to_mask, to_parameters, to_weights
from ._base import LinearModel
from ._folds import as_folds, as_runs, list_splits
from ._lasso import enet_path, lasso_path
from ._lasso_options import CHECKED_PARAMETERS, NO_ERRORS_AFTER_SELECTION, grid_options, keep_selection, penalty_options
from ._libraries import export, to_host
from ._parameters import checker
from ._routing import CrossValidated
from ._transactions import all_or_nothing

Search = TypeVar("Search", bound="ElasticNetCV")


class ElasticNetCV(CrossValidated, LinearModel):
    """`ElasticNet` at the `alpha_` and `l1_ratio_` whose mean squared error over the splits is least.

    `alpha_1se_` is the largest alpha within one standard error of that, and `coef_1se_` and `intercept_1se_` are its
    fit. Several targets share one alpha. Splits that test each row once take one pass over tall data in all, and
    other splits take one each. `n_jobs` bounds the CPU threads.
    """

    _flattens_one_target = True
    _check_parameters = checker("eps", *CHECKED_PARAMETERS, "n_jobs")
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        n_alphas: int | None = None,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: Any = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factors: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        device: str = "auto",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.n_alphas = n_alphas
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factors = penalty_factors
        self.bounds = bounds
        self.standardize = standardize
        self.device = device

    @all_or_nothing
    def fit(
        self: Search, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, mask: Any = None, **params: Any
    ) -> Search:
        """`groups` needs a `cv` that uses them, such as `GroupKFold`. `params` are for metadata routing."""
        self._check_parameters()
        splitter, metadata = check_cv(self.cv), self._for_splitter(sample_weight, groups, params)
        x, y = self._first_data(X, y, sample_weight, mask, metadata.get("groups"), "groups")
        n = x.shape[0]
        weights, mask = to_weights(sample_weight, n), to_mask(mask, n)
        ratios = to_parameters(self.l1_ratio, "l1_ratio").ravel()
        if ratios.size == 0:
            raise ValueError("l1_ratio is empty")
        grid = grid_options(self.alphas, self.n_alphas, self.eps)
        options = {**penalty_options(self, y), **grid, "l1_ratios": ratios}

        runs = 0 if metadata else as_runs(splitter, n)
        splits = [] if runs else list_splits(splitter, X, to_host(y), metadata)
        folds = None if runs or len(splits) < 2 else as_folds(splits, n)
        if runs or folds is not None:
            options.update(folds=runs, fold_labels=folds)
            result = _core.fit_lasso(self._problem(x, y, weights, mask), options)
        else:
            result = self._search(x, y, weights, mask, splits, options)

        self._keep({**result, **result["model_1se"]}, y)
        self.coef_1se_, self.intercept_1se_ = self.coef_, self.intercept_
        self._keep(result, y)
        keep_selection(self, result)
        alphas = result["penalties"].reshape(len(ratios), -1)
        errors = result["fold_scores"].reshape(-1, *alphas.shape, len(result["intercepts"])).mean(axis=-1)
        self.mse_path_ = np.squeeze(np.moveaxis(errors, 0, -1))
        self.alphas_ = alphas[0] if len(ratios) == 1 or "penalties" in grid else alphas
        self.alpha_, self.alpha_1se_, self.at_edge_ = result["penalty"], result["penalty_1se"], result["at_edge"]
        if not isinstance(self, LassoCV):
            self.l1_ratio_ = result["l1_ratio"]
        return self

    def _search(
        self, x: Any, y: Any, weights: Any, mask: Any, splits: list[tuple[Any, Any]], options: dict[str, Any]
    ) -> dict[str, Any]:
        """What the extension gives for folds, for any splits: each is a path with the weights of its training rows."""
        n, ratios = x.shape[0], options["l1_ratios"]
        passes = 0

        def path(ratio: float, rows: Any, **grid: Any) -> dict[str, Any]:
            nonlocal passes
            found = _core.fit_lasso(
                self._problem(x, y, rows, mask), {**options, "l1_ratios": np.array([ratio]), **grid}
            )
            passes += found["passes"]
            return found

        wholes = [path(ratio, weights) for ratio in ratios]
        given = np.ones(n) if weights is None else to_host(weights).astype(np.float64).ravel()
        given = given if mask is None else np.where(to_host(mask), given, 0.0)
        targets, scores = to_host(y).reshape(n, 1, -1), []
        for train, test in splits:
            test = np.arange(n)[test]
            if (test := test[given[test] > 0]).size == 0:
                continue
            rows, tested = given * np.bincount(np.arange(n)[train], minlength=n), x[test]
            for ratio, whole in zip(ratios, wholes):
                fits = path(ratio, rows, penalties=whole["penalties"])["path"]
                fitted = np.empty((len(test), len(fits["intercepts"])))
                _core.predict(export(tested), fits["coefficients"], fits["intercepts"], self._device(x), fitted)
                errors = fitted.reshape(len(test), -1, targets.shape[-1]) - targets[test]
                scores.append(np.average(errors**2, axis=0, weights=given[test]))
        if not scores:
            raise ValueError("cv has no split that tests a row of positive weight")

        each = np.reshape(scores, (-1, len(ratios), *scores[0].shape)).mean(axis=-1)
        mean = each.mean(axis=0)
        mix, best = np.unravel_index(np.argmin(mean), mean.shape)
        error = each[:, mix, best].std(ddof=1) / np.sqrt(len(each)) if len(each) > 1 else 0.0
        sparser = np.argmax(mean[mix] <= mean[mix, best] + error)
        whole, k = wholes[mix], targets.shape[-1]
        alphas = whole["penalties"]

        def model_at(point: Any) -> dict[str, Any]:
            return {name: values.reshape(len(alphas), -1)[point] for name, values in whole["path"].items()}

        could_shrink = "penalties" in options and model_at(best)["coefficients"].any()
        at_edge = alphas[0] > alphas[-1] and (alphas[best] == alphas[-1] > 0 or (best == 0 and could_shrink))
        return {
            **whole,
            **model_at(best),
            "penalty": float(alphas[best]),
            "duality_gaps": whole["path_gaps"].reshape(-1, k)[best],
            "penalties": np.concatenate([found["penalties"] for found in wholes]),
            "fold_scores": np.ravel(scores),
            "penalty_1se": float(alphas[sparser]),
            "model_1se": model_at(sparser),
            "at_edge": bool(at_edge),
            "passes": passes,
        }

    def summary(self) -> None:
        """It only says why there is none."""
        raise ValueError(NO_ERRORS_AFTER_SELECTION)


class LassoCV(ElasticNetCV):
    """`ElasticNetCV` with `l1_ratio=1`."""

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        n_alphas: int | None = None,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: Any = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factors: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        device: str = "auto",
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            eps=eps,
            n_alphas=n_alphas,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            copy_X=copy_X,
            cv=cv,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_factors=penalty_factors,
            bounds=bounds,
            standardize=standardize,
            device=device,
        )
