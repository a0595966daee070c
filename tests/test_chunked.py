"""`pairwise` and `select` on Dask arrays, with a cluster on loopback."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import rhofast


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as own, Client(own):
        yield


@pytest.mark.parametrize("psi", ["sqrt", "tanh"])
def test_the_answer_is_that_of_the_whole_array(psi):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=950), [1e8] * 50)
    net = -0.5 * (x - rng.uniform(-2, 2, (30, 1))) ** 2
    net[3, :5] = -np.inf
    options = {"psi": psi, "weights": rng.integers(0, 4, 1000)}
    options["affinity"] = rng.random((30, 30)) if psi == "sqrt" else None
    chunked = da.from_array(net, chunks=(7, 90))
    expected = rhofast.pairwise(net, **options)
    np.testing.assert_allclose(rhofast.pairwise(chunked, **options), expected, atol=1e-9)
    options |= {"penalty": rng.random(30), "slack": 20}
    whole, parts = rhofast.select(net, **options), rhofast.select(chunked, **options)
    assert (parts.index, parts.upsilon) == (whole.index, pytest.approx(whole.upsilon, abs=1e-9))
    np.testing.assert_array_equal(parts.near_minimizers, whole.near_minimizers)


@pytest.mark.parametrize("function", [rhofast.pairwise, rhofast.select])
def test_refusals(function):
    values = np.zeros((3, 40))
    values[2, 33] = np.nan
    with pytest.raises(ValueError, match="NaN value, at row 2"):
        function(da.from_array(values, chunks=(3, 10)))
    with pytest.raises(ValueError, match="real, 2-D"):
        function(da.zeros(5))
