"""The names that the package offers."""

from ._absorb import Effects
from ._classifiers import RidgeClassifier, RidgeClassifierCV
from ._core import version as __version__
from ._descent import DescentRegressor
from ._estimators import LinearRegression, Ridge
from ._factorization import Factorization
from ._formula import FormulaSummary, ols
from ._functions import Gradient, GroupFits, fit_groups, gradient
from ._joint_test import JointTest
from ._lasso import ElasticNet, Lasso, enet_path, lasso_path
from ._lasso_cv import ElasticNetCV, LassoCV
from ._ridge_cv import RidgeCV
from ._ridge_regression import ridge_regression
from ._rolling import RollingFits, fit_rolling
from ._summary import Summary

__all__ = [
    "DescentRegressor",
    "Effects",
    "ElasticNet",
    "ElasticNetCV",
    "Factorization",
    "FormulaSummary",
    "Gradient",
    "GroupFits",
    "JointTest",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "RollingFits",
    "Summary",
    "__version__",
    "enet_path",
    "fit_groups",
    "fit_rolling",
    "gradient",
    "lasso_path",
    "ols",
    "ridge_regression",
]
