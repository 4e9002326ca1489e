"""Arrays of PyTorch, CuPy and JAX, by their stand-ins."""

import sys

import gpu_mocks
import linreg
import numpy as np
import pandas as pd
import pytest
from gpu_mocks import CupyArray, JaxArray, Tensor
from numpy.testing import assert_allclose
from problems import data


@pytest.fixture(autouse=True)
def _libraries(monkeypatch):
    for name, module in gpu_mocks.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    gpu_mocks.exports.clear()


@pytest.mark.parametrize("place", [Tensor, CupyArray])
def test_an_array_is_exported_under_its_own_gpu_and_results_lie_there(place):
    x, y, weights = data()
    keep, counts = np.arange(len(y)) % 4 > 0, np.ceil(weights).astype(int)
    wanted = linreg.LinearRegression().fit(x, y, counts, mask=keep)
    model = linreg.LinearRegression().fit(place(x), place(y), place(counts), mask=place(keep))
    got = [model.predict(place(x)), *model.predict_interval(place(x)), *model.diagnose(place(x), place(y))]
    assert_allclose(
        [each.values for each in got], [wanted.predict(x), *wanted.predict_interval(x), *wanted.diagnose(x, y)]
    )
    assert {each.gpu for each in got} == {1}
    assert gpu_mocks.exports == [(1, 1)] * 11
    assert gpu_mocks.current == [0]

    single = place(x.astype(np.float32))
    assert model.predict(single).dtype == np.float64
    assert model.fit(single, place(y.astype(np.float32))).predict(single).dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_reversed_view_of_cupy_is_read_where_it_lies(dtype):
    x, y, _ = (values.astype(dtype) for values in data())
    got = linreg.LinearRegression().fit(CupyArray(x[::-1, ::-1]), CupyArray(y[::-1]))
    assert_allclose(got.coef_[::-1], linreg.LinearRegression().fit(x, y).coef_)


@pytest.mark.parametrize("gpu", [-1, 1])
def test_tensors_that_need_a_gradient_are_taken_everywhere(gpu):
    x, y, weights = data()
    model = linreg.Ridge().fit(x, y)
    arrays = (x, y, model.coef_ + 1, np.array(0.5), weights)
    tx, ty, coef, intercept, tweights = (Tensor(values, gpu).requires_grad_() for values in arrays)
    wanted = linreg.gradient(*arrays[:4], sample_weight=weights)
    assert_allclose(linreg.gradient(tx, ty, coef, intercept, sample_weight=tweights).coef, wanted.coef)
    assert_allclose(model.score(tx, ty, tweights), model.score(x, y, weights))
    assert_allclose(linreg.RidgeCV().fit(tx, ty, tweights).scores_, linreg.RidgeCV().fit(x, y, weights).scores_)


def test_jax_gets_finished_arrays_and_may_give_sharded_ones():
    x, y, _ = (values.astype(np.float32) for values in data())
    wanted = linreg.LinearRegression().fit(x, y).predict(x)
    got = linreg.LinearRegression().fit(JaxArray(x), JaxArray(y)).predict(JaxArray(x))
    assert got.gpu == 1
    assert_allclose(got.values, wanted)
    assert_allclose(linreg.LinearRegression().fit(JaxArray(x, -1), JaxArray(y, -1)).predict(JaxArray(x, -1)), wanted)


def test_integers_of_jax_are_not_rounded_to_float32():
    steps = np.arange(10, dtype=np.int32)
    assert_allclose(linreg.LinearRegression().fit(JaxArray(2**30 + steps[:, None]), 3.0 * steps).coef_, [3])


def test_columns_may_have_the_names_of_a_tensors_methods():
    x, y, _ = data()
    table = pd.DataFrame(x, columns=["detach", "cpu", "double", "new_empty", "__dlpack_device__"])
    target = pd.Series(y, ["detach", *map(str, range(1, len(y)))])
    assert_allclose(linreg.Ridge().fit(table, target).score(table, target), linreg.Ridge().fit(x, y).score(x, y))
