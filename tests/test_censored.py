import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import rhofast
from rhofast.families import LogGamma, Student


def table(rng, n, share, side=-1, law=stats.norm):
    X = rng.normal(size=(n, 2))
    y = 1 + X.sum(axis=1) + law.rvs(size=n, random_state=rng)
    limit = np.quantile(y, share if side < 0 else 1 - share)
    sides = side * (side * (y - limit) > 0)
    return X, np.where(sides, limit, y), sides


@pytest.mark.parametrize(
    ("errors", "law"),
    [("gaussian", stats.norm), (Student(4), stats.t(4)), (LogGamma(-1), stats.gumbel_l)],
)
def test_it_maximises_the_likelihood(rng, errors, law):
    X, y, sides = table(rng, 200, 0.3, 1, law)
    sides, y = np.where(y < -1, -1, sides), np.maximum(y, -1)

    def loss(theta):
        z = (y - theta[0] - X @ theta[1:3]) / np.exp(theta[3])
        terms = [law.logcdf(z), law.logpdf(z) - theta[3], law.logsf(z)]
        return -np.choose(sides + 1, terms).sum()

    best = optimize.minimize(loss, [1, 1, 1, 0]).x
    best[0] += np.exp(best[3]) * law.median()
    fit = rhofast.regress(X, y, censored=sides, errors=errors, contamination=None)
    assert fit.params == pytest.approx(best[:3], abs=1e-3)


def test_neither_limits_nor_a_few_exact_rows_are_outliers(rng):
    X, y, sides = table(rng, 400, 0.9)
    y[np.flatnonzero(sides)[:10]] = 1e4  # limits that say nothing
    assert not rhofast.regress(X, y, censored=sides).outliers.any()


@pytest.mark.parametrize("spoiled", ["value", "limit", "column"])
def test_gross_errors_are_set_aside(rng, spoiled):
    X, y, sides = table(rng, 300, 0.5)
    clean = rhofast.regress(X[15:], y[15:], censored=sides[15:], errors="gaussian")
    if spoiled == "column":
        X[:15, 0] = 999
    else:
        y[:15], sides[:15] = (50, 0) if spoiled == "value" else (-50, -1)
    fit = rhofast.regress(X, y, censored=sides, errors="gaussian")
    assert fit.outliers[:15].all()
    assert (np.abs(fit.params - clean.params) < 0.5 * clean.standard_errors).all()


def test_intervals_cover(rng):
    hits = []
    for _ in range(50):
        X, y, sides = table(rng, 200, 0.5)
        fit = rhofast.regress(X, y, censored=sides, errors="gaussian", contamination=None)
        low, high = fit.confidence_interval().T
        hits.append((low < 1) & (high > 1))
    assert np.mean(hits) > 0.86


def test_copies_of_a_row_in_one_group_add_nothing(rng):
    X, y, sides = table(rng, 100, 0.3)
    options, rows = {"errors": "gaussian", "contamination": None}, np.repeat(np.arange(100), 4)
    once = rhofast.regress(X, y, censored=sides, **options)
    copied = rhofast.regress(X[rows], y[rows], censored=sides[rows], groups=rows, **options)
    assert copied.standard_errors == pytest.approx(once.standard_errors, rel=0.4)


def test_units_order_and_a_named_column(rng):
    X, y, sides = table(rng, 200, 0.4)
    fit, order = rhofast.regress(X, y, censored=sides), rng.permutation(200)
    frame = {"a": X[order, 0], "b": X[order, 1], "y": 1e6 * y[order], "side": sides[order]}
    other = rhofast.regress("y ~ a + b", frame, censored="side")
    assert other.params / 1e6 == pytest.approx(fit.params, rel=1e-5)


def test_the_result_speaks_of_the_true_response(rng):
    X, y, sides = table(rng, 600, 0.5)
    fit = pickle.loads(pickle.dumps(rhofast.regress(X, y, censored=sides)))
    assert "300 rows below their limit" in fit.summary() and fit.plot().axes
    true = 1 + X.sum(axis=1) + rng.normal(size=600)
    low, high = fit.prediction_interval(X, 0.9).T
    assert 0.8 < np.mean((low < true) & (true < high)) < 0.98


def test_what_cannot_be_fitted_is_refused(rng):
    X, y, sides = table(rng, 100, 0.4)
    for options, message in [
        ({"censored": np.ones(100)}, "no uncensored rows"),
        ({"censored": 2 * sides}, "-1, 0 or 1"),
        ({"censored": sides[1:]}, "censored"),
        ({"censored": sides, "target": 0.9}, "cannot be fitted with censored"),
        ({"censored": sides, "errors": "uniform"}, "cannot be fitted with censored"),
    ]:
        with pytest.raises(ValueError, match=message):
            rhofast.regress(X, y, **options)
    level = np.isin(np.arange(100), np.flatnonzero(sides)[:8])
    with pytest.raises(ValueError, match=r"x3.*no finite estimate"):
        rhofast.regress(np.c_[X, level], y, censored=sides)
