"""Dask arrays on a cluster on loopback."""

import os
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import rhofast
from rhofast._engine.chunked.rows import ChunkedRows


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as own, Client(own) as client:
        yield client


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


def test_a_fit_survives_a_lost_worker_and_leaves_the_table_on_the_cluster(cluster, monkeypatch):
    source = da.random.default_rng(0)
    X = source.normal(size=(800_000, 12), chunks=(200_000, -1))
    y = X[:, 0] + source.laplace(size=len(X), chunks=200_000)
    before, climb = cluster.run(os.getpid), ChunkedRows.climb

    def after_a_crash(*arguments):
        monkeypatch.undo()
        os.kill(max(before.values()), 9)
        return climb(*arguments)

    monkeypatch.setattr(ChunkedRows, "climb", after_a_crash)
    tracemalloc.start()
    parts = rhofast.regress(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert max(before.values()) not in cluster.run(os.getpid).values()
    whole = rhofast.regress(X.compute(), y.compute())
    assert (np.abs(parts.params - whole.params) < 0.1 * whole.standard_errors).all()
    assert parts.outliers.sum().compute() == whole.outliers.sum()
