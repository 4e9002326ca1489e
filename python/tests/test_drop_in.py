"""scikit-learn's own tests of linear models, run from its installed package with linreg under its names."""

import importlib.util
import os
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sklearn

SUITES = [f"sklearn.linear_model.tests.test_{name}" for name in ("base", "ridge", "common")]
# It takes longer than all the others together, and calls nothing but scikit-learn's private solvers.
LEFT_OUT = "test_lbfgs_solver_consistency"

# How many cases of each test fail with this version. docs/python.md explains the differences.
VERSION = "1.9."
DIFFERENCES = {
    # They want a particular solver's iterations, or its warning that it may not converge.
    "test_n_iter": 1,
    "test_lbfgs_solver_error": 1,
    "test_ridge_regression_convergence_fail": 1,
    "test_ridge_fit_intercept_sparse_sag": 4,
    # They want an error for a problem that a particular solver cannot take, and linreg solves it.
    "test_ridge_fit_intercept_sparse_error": 6,
    "test_ridge_positive_error_test": 6,
    "test_raises_value_error_if_positive_and_sparse": 1,
    # They want coefficients that were computed in float32.
    "test_dtype_match": 7,
    "test_dtype_match_cholesky": 1,
    "test_ridge_regression_dtype_stability": 7,
    # It wants X to be overwritten.
    "test_inplace_data_preprocessing": 2,
    # It wants an error for a column of weights.
    "test_raises_value_error_if_sample_weights_greater_than_1d": 1,
    # scikit-learn's MultiTaskLassoCV calls enet_path, with private arguments.
    "test_balance_property": 2,
}
# Another version has other tests, some of them of features that it added.
MOST_FAILING_SHARE = 0.1


def test_only_the_known_differences_fail(tmp_path):
    if importlib.util.find_spec("sklearn.linear_model.tests") is None:
        pytest.skip("this scikit-learn was installed without its tests")
    paths = [Path(__file__).parent, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SKLEARN_", "SCIPY_"))}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    options = ["-p", "as_scikit_learn", "-q", "--tb=no", "--junitxml=report.xml", "-k", f"not {LEFT_OUT}"]
    command = [sys.executable, "-m", "pytest", *options, "--pyargs", *SUITES]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), run.stdout + run.stderr

    cases = [
        case for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase") if not case.findall("skipped")
    ]
    failures = Counter(
        case.get("name").split("[")[0] for case in cases if case.findall("failure") + case.findall("error")
    )
    assert len(cases) > 500 and failures.total() <= MOST_FAILING_SHARE * len(cases), run.stdout
    if sklearn.__version__.startswith(VERSION):
        assert not failures - Counter(DIFFERENCES), run.stdout
        assert failures, "scikit-learn seems to have tested its own estimators"
    elif unknown := sorted(failures.keys() - DIFFERENCES.keys()):
        warnings.warn(f"these tests of scikit-learn {sklearn.__version__} fail: {unknown}", stacklevel=1)
