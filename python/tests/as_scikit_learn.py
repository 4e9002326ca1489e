"""A pytest plugin that puts linreg's estimators and functions under their names in sklearn.linear_model.

PYTHONPATH=python/tests pytest -p as_scikit_learn --pyargs sklearn.linear_model.tests.test_ridge
"""

import sys

import linreg
from sklearn import linear_model

MODULES = [module for name, module in sys.modules.items() if name.startswith("sklearn.linear_model")]

for name in set(linreg.__all__) & set(linear_model.__all__):
    theirs = getattr(linear_model, name)
    for module in MODULES:
        if getattr(module, name, None) is theirs:
            setattr(module, name, getattr(linreg, name))
