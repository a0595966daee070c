"""Memory-mapped input is read in blocks, and gives the bits that an array in memory does."""

import pickle
import tracemalloc

import numpy as np
import pytest

import rhofast

N = 70_001


def mapped(path, values, order="C"):
    result = np.memmap(path / "values", values.dtype, "w+", shape=values.shape, order=order)
    result[:] = values
    return result


def traced(job):
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def problem(kind):
    rng = np.random.default_rng(0)
    X, errors, options = rng.normal(size=(N, 4)), rng.standard_t(3, N), {}
    if kind == "weighted":
        options["weights"] = rng.integers(1, 9, N)
    elif kind == "skewed":
        errors = rng.lognormal(0, 0.4, N)
    elif kind == "unequal":
        errors *= np.exp(X[:, 0])
    elif kind == "rare level":
        X[:, 1] = np.arange(N) % 5000 == 0
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    elif kind == "exact":
        errors[:] = 0
    elif kind == "two workers":
        options["workers"] = 2
    errors[::20] += 50
    return X, X @ [1, 2, 3, 4] + errors, options


@pytest.mark.parametrize(
    "kind",
    ["plain", "weighted", "skewed", "unequal", "rare level", "collinear", "exact", "two workers"],
)
def test_a_mapped_table_gives_the_same_bits(kind, tmp_path):
    X, y, options = problem(kind)
    expected = rhofast.regress(X, y, **options)
    result = rhofast.regress(mapped(tmp_path, X), y, **options)
    for one in (pickle.loads(pickle.dumps(result)), result):
        for name in ("params", "outliers", "residuals"):
            np.testing.assert_array_equal(getattr(one, name), getattr(expected, name))
        np.testing.assert_allclose(one.standard_errors, expected.standard_errors, 1e-9)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "C"), ("f8", "F")])
def test_a_mapped_table_is_not_copied(dtype, order, tmp_path):
    rng = np.random.default_rng(0)
    X = mapped(tmp_path, rng.normal(size=(200_000, 20)).astype(dtype), order)
    y = rng.normal(X[:, 0])
    result, peak = traced(lambda: rhofast.regress(X, y))
    assert peak < 8 * X.size / 4
    np.testing.assert_array_equal(result.params, rhofast.regress(np.array(X, float), y).params)


@pytest.mark.parametrize("name", ["outliers", "residuals", "standard_errors"])
def test_a_file_that_changes_under_a_result_is_noticed(name, tmp_path):
    X, y, _ = problem("plain")
    X = mapped(tmp_path, X)
    result = rhofast.regress(X, y)
    X[[N - 2, N - 1]] = X[[N - 1, N - 2]]
    with pytest.raises(RuntimeError, match="X is memory-mapped, and has changed"):
        getattr(result, name)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_fit_keeps_one_sorted_copy_of_a_mapped_sample(dtype, tmp_path):
    x = np.random.default_rng(0).gamma(3, size=500_000).astype(dtype)
    x[::50] += 500
    expected, x = rhofast.fit(["gamma", "norm"], x), mapped(tmp_path, x)
    result, peak = traced(lambda: rhofast.fit(["gamma", "norm"], x))
    assert peak < (2.7 if dtype == "f4" else 1.7) * 8 * len(x)  # single precision has ties to count
    x[:] = 0
    np.testing.assert_array_equal(result.params, expected.params)
    np.testing.assert_array_equal(result.outliers, np.arange(len(x)) % 50 == 0)
    assert result.fits and result.summary() == expected.summary()
