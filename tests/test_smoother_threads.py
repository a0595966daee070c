"""Long tables and large arrays: their blocks, their samples and their threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

import rhofast
from rhofast._smoothers.bounded import bounded_least_squares
from rhofast._smoothers.local import windows
from rhofast._smoothers.scattered.model import Points, SumOfTerms
from rhofast._smoothers.scattered.surface import FittedSurface
from rhofast._smoothers.scattered.terms import Term
from rhofast._threads import ordered_map


@pytest.mark.parametrize("binary", [False, True])
def test_a_long_table_is_fitted_on_all_rows_by_any_workers(binary, rng):
    X = rng.normal(size=(40_000, 3))
    truth = np.sin(X @ [1.2, 0.9, 0.0])
    truth = 1 / (1 + np.exp(-2 * truth)) if binary else truth
    y = 1.0 * (rng.random(len(X)) < truth) if binary else rng.normal(truth, 0.4)
    y[-50:] += 0 if binary else 100
    one, two = (rhofast.multi_index(X, y, workers=count) for count in (1, 2))
    assert_array_equal(one.estimate, two.estimate)
    assert np.std(one.estimate - truth) < 0.02 and (binary or one.outliers[-50:].all())


@pytest.mark.parametrize("shape", [(40_000,), (200, 210)])
def test_smooth_does_not_depend_on_the_workers(shape, rng):
    y = rng.normal(4.0 * (np.indices(shape).prod(axis=0) // 3000 % 2))
    one, two = (rhofast.smooth(y, structure="local", workers=count) for count in (1, 2))
    assert_array_equal(one.estimate, two.estimate)


@pytest.mark.parametrize("noise", ["none", "constant", "white", "heavy", "counts", "gaps"])
def test_the_noise_is_read_alike_by_any_workers(noise, rng):
    truth = 9 + 8 * np.sin(np.indices((40, 50)).prod(axis=0) / 300)
    y = {
        "none": truth,
        "constant": np.ones(truth.shape),
        "white": rng.normal(truth),
        "heavy": truth + rng.standard_t(2, truth.shape),
        "counts": rng.poisson(truth),
        "gaps": np.where(rng.random(truth.shape) < 0.2, np.nan, rng.normal(truth)),
    }[noise]
    one, two = (rhofast.smooth(y, workers=count) for count in (1, 2))
    assert_array_equal(one.estimate, two.estimate)
    assert (one.noise_model, one.signs_of) == (two.noise_model, two.signs_of)


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_each_task_runs_once_and_results_and_errors_keep_their_order(workers):
    ran, results = [], []

    def run(task):
        ran.append(task)
        np.sin(np.arange(20_000.0 * (task % 3)))  # uneven work, without the GIL
        if task >= 40:
            raise ValueError(f"task {task}")
        return task

    with pytest.raises(ValueError, match="task 40"):
        results.extend(ordered_map(run, range(60), workers))
    assert results == list(range(40)) and len(ran) == len(set(ran))


@pytest.mark.parametrize("shape", [(70_000,), (300, 200), (3, 20_000), (70, 30, 30)])
def test_slabs_add_up_to_the_whole(shape, rng, monkeypatch):
    y = rng.normal(size=shape)
    parted = windows.first_pass(y, workers=3)
    monkeypatch.setattr(windows, "_SLABS", 1)
    assert_allclose(parted, windows.first_pass(y), atol=1e-4)


def test_slabs_that_run_together_share_no_cell(rng):
    starts, reach = np.sort(rng.choice(10**6, 3000, replace=False)), 90_000
    slabs = windows._slabs(starts, reach, 10**6)
    assert_array_equal(np.concatenate(slabs), starts)
    assert len(slabs) > 2
    assert all(a[-1] + reach <= b[0] for a, b in zip(slabs, slabs[2:], strict=False))


def test_the_blocks_of_a_model_match_dense_algebra(rng):
    columns = rng.normal(size=(4, 600))
    y = np.sin(columns[0] * columns[1]) + np.abs(columns[2] + columns[3]) + rng.normal(0, 0.1, 600)
    terms = [Term.on_axes([0, 1], 4), Term.along(np.array([[0.0, 0.0, 0.7, 0.7]]))]
    model = SumOfTerms(Points(columns, y, rng.uniform(1, 2, 600), 600.0, 1e-8, 1e-4), terms, 2)
    for _ in range(2):  # the second comes from what the first has kept
        assert_allclose(model.in_modes()[0], model.basis.T @ model.gram @ model.basis, atol=1e-7)
    surface = FittedSurface.of(model)
    ((_, factors),) = surface.factors(columns)
    assert_allclose(surface.variances(columns), (factors**2).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("most", [1.0, np.inf])
def test_bounded_least_squares_matches_scipy(most, rng):
    for _ in range(20):
        matrix = rng.normal(size=(12, 3))
        target = rng.normal(matrix @ rng.normal(0.5, 1, 3))
        expected = lsq_linear(matrix, target, (0, most), "bvls").x
        assert_allclose(bounded_least_squares(matrix, target, most), expected, atol=1e-8)
