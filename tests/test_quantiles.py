import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog

import rhofast


def exact_quantile(X, y, level):
    """Solve the dual of Koenker and Bassett's linear programme."""
    design = np.c_[np.ones(len(y)), X]
    dual = linprog(-y, A_eq=design.T, b_eq=(1 - level) * design.sum(axis=0), bounds=(0, 1))
    return -dual.eqlin.marginals


def table(rng, n, law=stats.expon):
    X = rng.uniform(-2, 2, (n, 2))
    return X, 1 + X.sum(axis=1) + (1 + 0.4 * X[:, 0]) * law.rvs(size=n, random_state=rng)


@pytest.mark.parametrize("level", [0.03, 0.5, 0.9])
@pytest.mark.parametrize("n", [300, 6000])
def test_it_solves_the_linear_programme(rng, n, level):
    X, y = table(rng, n)
    fit = rhofast.regress(X, y, target=level, contamination=None)
    assert fit.target == level
    assert (np.abs(fit.params - exact_quantile(X, y, level)) < 0.35 * fit.standard_errors).all()


def test_a_quantile_past_the_last_row_rests_on_the_edge(rng):
    X, y = table(rng, 300, stats.norm)
    fit = rhofast.regress(X, y, target=1e-4, contamination=None)
    assert abs(fit.residuals.min()) < 0.2 * fit.scale
    assert "intervals are rough" in fit.summary()


def test_gross_errors_are_set_aside_as_for_the_median(rng):
    X, y = table(rng, 400)
    y[:20] += 500
    fit = rhofast.regress(X, y, target=0.95)
    assert fit.outliers[:20].all() and fit.outliers.sum() < 24
    clean = exact_quantile(X[~fit.outliers], y[~fit.outliers], 0.95)
    assert (np.abs(fit.params - clean) < 0.35 * fit.standard_errors).all()


def test_intervals_cover(rng):
    truth, hits = 1 + np.array([1, 0.4, 0]) * stats.expon.ppf(0.8), []
    for _ in range(60):
        fit = rhofast.regress(*table(rng, 200), target=0.8, contamination=None)
        low, high = fit.confidence_interval().T
        hits.append((low < truth) & (truth < high))
    assert np.mean(hits) > 0.86


def test_units_order_and_mirroring(rng):
    X, y = table(rng, 300)
    fit, order = rhofast.regress(X, y, target=0.8), rng.permutation(300)
    other = rhofast.regress(X[order], -1e6 * y[order], target=0.2)
    assert (np.abs(other.params / -1e6 - fit.params) < 0.1 * fit.standard_errors).all()


def test_a_tied_response_has_its_exact_quantile(rng):
    x = np.arange(400) % 2.0
    y = np.where(np.arange(400) % 20 < 14, 0, rng.integers(1, 9, 400) + 3 * x)
    assert np.abs(rhofast.regress(x, y, target=0.4).params).max() < 1e-3


def test_the_result_speaks_of_the_quantile(rng):
    X, y = table(rng, 500)
    fit = pickle.loads(pickle.dumps(rhofast.regress(X, y, target=0.9)))
    assert "0.9 quantile of y" in fit.summary() and fit.plot().axes
    assert np.mean(y < fit.predict(X)) == pytest.approx(0.9, abs=0.02)
    low, high = fit.prediction_interval(X, 0.9).T
    assert 0.82 < np.mean((low < y) & (y < high)) < 0.99


@pytest.mark.parametrize("target", [0, 1, 90, np.nan, True, "0.9", [0.1, 0.9]])
def test_a_bad_target_is_refused(target):
    with pytest.raises(ValueError, match="quantile between 0 and 1"):
        rhofast.regress(np.arange(9.0), np.arange(9.0) ** 2, target=target)


def test_a_quantile_takes_no_law():
    with pytest.raises(ValueError, match="no law"):
        rhofast.regress(np.arange(9.0), np.arange(9.0) ** 2, target=0.3, errors="cauchy")


def test_intervals_cover_a_slope_that_rests_on_a_few_far_noisy_rows(rng):
    covered = 0
    for _ in range(40):
        x = rng.lognormal(0, 1.5, 200)
        y = (1 + x / x.std()) * (rng.normal(size=200) - stats.norm.ppf(0.9))
        low, high = rhofast.regress(x, y, target=0.9, contamination=None).confidence_interval()[1]
        covered += low < 0 < high
    assert covered >= 29  # the sandwich alone covers about half
