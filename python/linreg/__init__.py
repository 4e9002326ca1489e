"""Linear regression on CPUs and NVIDIA GPUs, with scikit-learn's interface."""

from ._core import version as __version__
from ._descent import DescentRegressor
from ._estimators import LinearRegression, Ridge
from ._factorization import Factorization
from ._functions import Gradient, GroupFits, fit_groups, gradient
from ._joint_test import JointTest
from ._ridge_cv import RidgeCV
from ._rolling import RollingFits, fit_rolling
from ._summary import Summary

__all__ = [
    "DescentRegressor",
    "Factorization",
    "Gradient",
    "GroupFits",
    "JointTest",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "RollingFits",
    "Summary",
    "__version__",
    "fit_groups",
    "fit_rolling",
    "gradient",
]
