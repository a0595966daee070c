import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import rhofast
from rhofast._engine.censored_likelihood import CensoredLikelihood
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


@pytest.mark.parametrize("law", [stats.norm, stats.gumbel_l])
def test_a_spread_that_varies_does_not_bias_the_slopes(rng, law):
    x = rng.uniform(-2, 2, 3000)
    y = x + np.exp(x / 2) * (law.rvs(size=3000, random_state=rng) - law.median())
    fit = rhofast.regress(x, np.maximum(y, 0), censored=-1 * (y < 0))
    assert fit.params == pytest.approx([0, 1], abs=0.17)
    assert "it varies with" in str(fit.summary())
    narrow, wide = np.diff(fit.prediction_interval([[0.0], [1.5]]))[:, 0]
    assert wide / narrow == pytest.approx(np.exp(0.75), rel=0.3)


def test_a_constant_spread_is_seldom_modelled(rng):
    tables = [table(rng, 200, 0.5) for _ in range(12)]
    fits = [rhofast.regress(X, y, censored=sides) for X, y, sides in tables]
    assert sum(fit._estimate.solution.scales is not None for fit in fits) <= 3


def test_the_derivatives_with_a_varying_scale_match_differences(rng):
    X, y, sides = table(rng, 100, 0.4)
    solution = rhofast.regress(X, y, censored=sides, errors=LogGamma(-1))._estimate.solution
    theta = np.array([0.1, -0.2, 0.1, 0.7, 0.2, -0.1])
    fit = CensoredLikelihood(solution.fit.rows, solution.fit.kernel, -0.3, X.T.copy(), theta)

    def value_and_score(theta):
        moved = fit._replace(theta=theta)
        terms = moved.terms()
        return np.append(terms.values.sum(), moved.moments(terms).scores.sum(axis=1))

    steps = 1e-4 * np.eye(6)
    slopes = np.array([value_and_score(theta + h) - value_and_score(theta - h) for h in steps])
    assert slopes[:, 0] / 2e-4 == pytest.approx(value_and_score(theta)[1:], rel=1e-3, abs=1e-2)
    assert -slopes[:, 1:] / 2e-4 == pytest.approx(
        fit.moments(fit.terms()).hessian, rel=1e-3, abs=1e-2
    )
