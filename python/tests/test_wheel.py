"""The package as one library among others, and the wheel of scripts/wheel, if that is what is installed."""

import importlib.util
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import linreg
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import data

PACKAGE = Path(linreg.__file__).parent
BUNDLED = PACKAGE.with_name("linreg_hpc.libs")
COMMAND = Path(sysconfig.get_path("scripts"), "linreg")
from_a_wheel = pytest.mark.skipif(not BUNDLED.exists(), reason="install the wheel that scripts/wheel writes")

# Each library starts its OpenMP threads, in the order of the arguments. Then linreg fits in a forked child, and again.
NEIGHBOURS = """
import os, sys, numpy as np
x = np.random.default_rng(0).normal(size=(40_000, 8))
y = x @ np.arange(8) + 1
def use_linreg():
    import linreg
    assert np.allclose(linreg.LinearRegression(n_jobs=2).fit(x, y).coef_, np.arange(8))
def use_sklearn():
    from sklearn.cluster import KMeans
    assert len(set(KMeans(3, max_iter=2, random_state=0).fit(x).labels_)) == 3
def use_torch():
    import torch
    torch.set_num_threads(2)
    assert np.allclose(torch.from_numpy(x).square().sum().item(), np.square(x).sum())
for name in sys.argv[1:]:
    globals()["use_" + name]()
if os.fork() == 0:
    use_linreg()
    os._exit(0)
assert os.wait()[1] == 0
use_linreg()
"""


def output_of(*words, **variables):
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def table(tmp_path):
    """Its name is not UTF-8, and its predictions are more than a pipe holds."""
    x, y, _ = data(20_000)
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    np.savetxt(path, np.c_[x, y], delimiter=",")
    return path


def test_the_import_leaves_the_slow_libraries_for_later():
    loaded = output_of(sys.executable, "-c", "import sys, linreg.__main__; print(*sys.modules)").split()
    assert "linreg._core" in loaded and not {"numpy", "sklearn", "pandas"} & {*loaded}


def test_the_names_are_there_before_their_first_use():
    listed = output_of(sys.executable, "-c", "import linreg; print(*dir(linreg))").split()
    assert {*linreg.__all__} <= {*listed}
    with pytest.raises(AttributeError, match="has no attribute 'Rigde'"):
        _ = linreg.Rigde


@pytest.mark.parametrize(("other", "first"), [*itertools.product(["sklearn", "torch"], [True, False])])
def test_it_shares_a_process_in_either_order(other, first):
    if importlib.util.find_spec(other) is None:
        pytest.skip(f"{other} is not installed")
    output_of(sys.executable, "-c", NEIGHBOURS, *([other, "linreg"] if first else ["linreg", other]))


def test_threadpoolctl_limits_its_threads():
    script = """
import os, linreg, numpy as np, threadpoolctl
x = np.random.default_rng(0).normal(size=(100_000, 8))
for limit in 1, 3:
    with threadpoolctl.threadpool_limits(limit, "openmp"):
        linreg.LinearRegression().fit(x, x[:, 0])
    print(len(os.listdir("/proc/self/task")))
"""
    with_one, with_three = map(int, output_of(sys.executable, "-c", script, OMP_NUM_THREADS="4").split())
    assert with_three - with_one == 2


@from_a_wheel
def test_it_needs_only_what_every_linux_has():
    allowed = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cublas|cusolver)\.so|ld-linux")
    for library in [*PACKAGE.glob("*.so"), *BUNDLED.iterdir()]:
        header = output_of("objdump", "--private-headers", library)
        for name in re.findall(r"NEEDED +(\S+)", header):
            assert allowed.match(name) or (BUNDLED / name).exists(), f"{library.name} needs {name}"
        for folders in re.findall(r"R(?:UN)?PATH +(\S+)", header):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), f"{library.name}: {folders}"
    loaded = output_of("ldd", linreg._core.__file__)
    assert not re.search("not found|cublas|cusolver", loaded)
    assert Path(re.search(r"libhwy\S* => (\S+)", loaded)[1]).parent.samefile(BUNDLED)


@from_a_wheel
def test_it_has_the_licences_of_what_it_bundles():
    (folder,) = PACKAGE.parent.glob("linreg_hpc-*.dist-info/licenses")
    assert (folder / "LICENSE").exists()
    for name in ("Highway", "GCC", "Eigen", "libunistring", "nanobind"):
        assert any((folder / "bundled" / name).iterdir()), name


@from_a_wheel
def test_the_cuda_module_loads_as_far_as_the_driver():
    if not (PACKAGE / "liblinreg_cuda.so").exists():
        pytest.skip("the wheel was built without CUDA")
    assert re.search(r"^cuda:0 |there is no usable GPU", output_of(COMMAND, "devices"), re.MULTILINE)


@from_a_wheel
def test_the_command_gives_the_fit_and_its_exit_statuses(table):
    x, y, _ = data(20_000)
    fit = json.loads(output_of(COMMAND, "fit", table, "--json"))
    assert_allclose(fit["coefficients"], linreg.LinearRegression().fit(x, y).coef_, rtol=1e-11)
    assert output_of(sys.executable, "-m", "linreg", "--version") == f"linreg {linreg.__version__}\n"
    assert subprocess.run([COMMAND, "fit", table, "--ridge", "much"], capture_output=True).returncode == 2


@from_a_wheel
@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_the_command_ends_quietly_on_a_signal(table, ending):
    output_of(COMMAND, "fit", table, "--save", model := table.with_name("model.json"))
    with subprocess.Popen(
        [COMMAND, "predict", model, table],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job would inherit SIG_IGN.
    ) as command:
        command.stdout.read(1)
        if ending == signal.SIGINT:
            command.send_signal(ending)
        else:
            command.stdout.close()
        assert (command.wait(60), command.stderr.read()) == (-ending, b"")
