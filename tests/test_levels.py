"""A factor of many levels is absorbed, and gives what its dummies would."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rhofast import glm, regress
from rhofast._data import columns, read_table
from rhofast._dispatch import core

N_LEVELS = 12


@pytest.fixture(autouse=True)
def absorb_narrow_factors(monkeypatch):
    """So that the dummies to compare with are quick to fit."""
    monkeypatch.setattr(columns, "FEW_LEVELS", 8)
    monkeypatch.setattr(columns, "DUMMY_WORK", 0)


def both(call):
    """Return a call's result with the factor absorbed, and with dummies."""
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.filterwarnings("ignore", "not estimable|separation")
        absorbed = call()
        patch.setattr(columns, "DUMMY_WORK", np.inf)
        return absorbed, call()


def panel(rng, sizes=(60,) * N_LEVELS):
    """Return a frame whose columns are correlated with the levels' effects, and a predictor."""
    codes = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    effects = rng.normal(size=len(sizes))[codes]
    a, b = rng.normal(size=(2, len(codes))) + effects / 2
    return pd.DataFrame({"a": a, "g": pd.Categorical(codes), "b": b}), (a - b + effects) / 2


def assert_alike(absorbed, dense, frame, errors=0.1, **new):
    assert absorbed._encoder.coded is not None and dense._encoder.coded is None
    assert isinstance(absorbed, type(dense))
    assert (absorbed.names, absorbed.not_estimable) == (dense.names, dense.not_estimable)
    assert np.nanmax(np.abs(absorbed.params - dense.params) / dense.standard_errors) < 0.1
    assert np.nanmedian(np.abs(absorbed.standard_errors / dense.standard_errors - 1)) < errors
    ours, theirs = (one.mean_interval(frame, **new) for one in (absorbed, dense))
    assert np.nanmedian(np.abs(ours - theirs) / np.diff(theirs)) < errors
    assert_allclose(absorbed.predict(frame, **new), dense.predict(frame, **new), 0.05, 0.05)
    assert_allclose(absorbed.fitted, dense.fitted, 0.05, 0.05)


@pytest.mark.parametrize("longest", [1, 2, 7, 40])
def test_the_loops_agree_with_numpy(longest, rng):
    sizes = rng.integers(1, longest + 1, 30)
    bounds = np.append(0, sizes.cumsum())
    values, weights = rng.integers(5, size=(3, bounds[-1])) * 1.0, rng.random(bounds[-1])
    values[0] = rng.normal(size=bounds[-1])
    sums = core.level_sums(values, weights, bounds)
    assert_allclose(sums, np.add.reduceat(values * weights, bounds[:-1], axis=1), atol=1e-12)
    for row in values:
        parts = [np.sort(part) for part in np.split(row, bounds[1:-1])]
        middles = [(part[(len(part) - 1) // 2], part[len(part) // 2]) for part in parts]
        assert_array_equal(core.level_middles(row, bounds).T, middles)
    expected = values + sums.repeat(sizes, axis=1) * weights
    core.add_by_level(values, sums, weights, bounds)
    assert_allclose(values, expected, atol=1e-12)
    with pytest.raises(ValueError, match="bounds of the levels"):
        core.level_middles(weights, bounds + 1)


@pytest.mark.parametrize("option", ["plain", "weights", "groups", "nested", "no intercept"])
def test_least_squares_is_that_of_the_dummies(option, rng):
    # A lone row's score is zero, and the sign that it gets within its group is rounding's.
    frame, eta = panel(rng, [*[40] * 9, 3, 2, 2 if option == "groups" else 1])
    y, n = eta + rng.normal(size=len(eta)), len(eta)
    options = {
        "weights": {"weights": rng.uniform(0.5, 2, n)},
        "groups": {"groups": rng.integers(30, size=n)},
        "nested": {"groups": frame.g.cat.codes * 4 + rng.integers(4, size=n)},
        "no intercept": {"intercept": False},
    }.get(option, {})
    ours, dense = both(lambda: regress(frame, y, target="mean", contamination=None, **options))
    assert_alike(ours, dense, frame)
    assert_allclose(ours.params, dense.params, atol=1e-6)
    assert_allclose(ours.covariance, dense.covariance, 1e-4, 1e-7)
    assert_allclose(ours.residuals, dense.residuals, atol=1e-6)
    assert_allclose(ours.scale, dense.scale, 1e-4)
    for terms in ("a", ["a", "b"], "g"):
        assert_allclose(ours.test(terms).statistic, dense.test(terms).statistic, 1e-3)
    limits = [one.prediction_interval(frame, weights=1) for one in (ours, dense)]
    assert_allclose(*limits, atol=0.3)
    assert_allclose(*(one.derived(lambda b: b["a"] - b["g[3]"]) for one in (ours, dense)), 0, 0.05)


@pytest.mark.parametrize("options", [{"errors": "gaussian"}, {"errors": "t"}, {"target": "mean"}])
def test_gross_errors_are_flagged_even_in_small_levels(options, rng):
    frame, eta = panel(rng, [*[60] * 9, 5, 3, 2, 1])
    y, codes = eta + rng.uniform(-1, 1, len(eta)), frame.g.cat.codes.to_numpy()
    bad = np.append(np.flatnonzero(codes < 9)[:10], [(codes == j).argmax() for j in (9, 10, 11)])
    y[bad[5:]] += 100
    frame.loc[bad[:5], "a"] = 999
    fit = regress(frame, y, **options)
    assert set(np.flatnonzero(fit.outliers)) >= set(bad) and fit.outliers.sum() < len(bad) + 3
    clean = frame.drop(bad)
    dense = both(lambda: regress(clean, np.delete(y, bad), **options))[1]
    assert np.median(np.abs(fit.params - dense.params) / dense.standard_errors) < 0.2


def test_the_law_is_chosen_and_a_noisy_level_is_not_flagged(rng):
    frame, eta = panel(rng, [200] * N_LEVELS)
    errors, noisy = rng.standard_t(2, len(eta)), (frame.g == 3).to_numpy()
    assert regress(frame, eta + errors).errors.name.startswith("student")
    errors = rng.normal(size=len(eta)) * np.where(noisy, 20, 1)
    fit = regress(frame, eta + errors)
    assert fit.outliers.sum() < 5 and "of g" in fit.summary()
    widths = np.diff(fit.prediction_interval(frame))[:, 0]
    assert 12 < np.median(widths[noisy]) / np.median(widths[~noisy]) < 30


@pytest.mark.parametrize("family", ["poisson", "binomial", "trials", "gamma", "tweedie"])
def test_a_glm_is_that_of_the_dummies(family, rng):
    frame, eta = panel(rng)
    n = len(eta)
    offset, weights = rng.uniform(-0.5, 0.5, n), rng.uniform(0.5, 2, n)
    mean, new = np.exp(eta + offset), {"trials": 20} if family == "trials" else {}
    y = {
        "poisson": rng.poisson(3 * mean),
        "binomial": rng.random(n) < mean / (1 + mean),
        "trials": rng.binomial(20, rng.beta(8 * mean, 8)),
        "gamma": mean * rng.gamma(4, size=n),
        "tweedie": rng.gamma(2.0 * rng.poisson(2 * np.sqrt(mean))) * np.sqrt(mean),
    }[family]
    name = "binomial" if new else family
    options = {"family": name, "offset": offset, "weights": weights, "contamination": None}
    ours, dense = both(lambda: glm(frame, y, **options, **new))
    assert_alike(ours, dense, frame, 0.15, offset=offset, **new)
    assert ours.errors.name == dense.errors.name
    assert_allclose(ours.scale, dense.scale, 0.05)


def test_a_glm_flags_gross_rows_and_holds_back_a_level_with_no_events(rng):
    frame, eta = panel(rng, [*[60] * 10, 6, 5, 1])
    y, codes = rng.poisson(np.exp(1 + eta / 2)), frame.g.cat.codes.to_numpy()
    bad = np.append(np.flatnonzero(codes < 10)[:6], (codes == 11).argmax())
    y[codes == 10], y[bad[3:]], frame.loc[bad[:3], "b"] = 0, 2000, 9999
    with pytest.warns(UserWarning, match=r"separation: g\[10\]"):
        fit = glm(frame, y, family="poisson")
    assert_array_equal(np.flatnonzero(fit.outliers), np.sort(bad))
    assert fit.predict(frame[codes == 10]).max() < 0.01 and np.isfinite(fit.standard_errors).all()


def test_levels_of_one_row_do_not_make_the_others_look_gross(rng):
    frame, eta = panel(rng, [*[10] * 20, *[1] * 2000])
    assert regress(frame, eta + rng.normal(size=len(eta))).outliers.sum() < 5
    assert glm(frame, np.exp(eta) * rng.gamma(5, size=len(eta)), family="gamma").outliers.sum() < 5


@pytest.mark.parametrize(
    ("order", "intercept"), [("agzb", True), ("zawgb", True), ("zagb", False), ("hagb", False)]
)
def test_columns_that_the_levels_explain_are_aliased_as_with_dummies(order, intercept, rng):
    frame, eta = panel(rng)
    codes = frame.g.cat.codes.to_numpy()
    frame["z"], frame["w"] = rng.normal(size=N_LEVELS)[codes], frame.a + np.sqrt(codes)
    frame["h"] = pd.Categorical(codes // 4)
    frame, y = frame[list(order)], eta + rng.normal(size=len(eta))
    options = {"target": "mean", "contamination": None, "intercept": intercept}
    ours, dense = both(lambda: regress(frame, y, **options))
    assert ours.not_estimable
    assert_alike(ours, dense, frame.assign(g=frame.g.to_numpy()[::-1]))
    assert_allclose(ours.test("g").statistic, dense.test("g").statistic, 1e-3)


@pytest.mark.parametrize("lost", [0, 4])
def test_a_level_whose_rows_are_all_omitted(lost, rng):
    frame, eta = panel(rng)
    offset, y = np.where(frame.g == lost, np.nan, 0), rng.poisson(np.exp(2 + eta))
    options = {"offset": offset, "nan_policy": "omit", "contamination": None}
    ours, dense = both(lambda: glm(frame, y, family="poisson", **options))
    frame.loc[0, "g"] = np.nan
    assert_alike(ours, dense, frame)


@pytest.mark.parametrize(
    "formula", ["y ~ a + C(n) + a:b", "y ~ 0 + g + a", "y ~ C(s) + b", "y ~ 0 + C(a > 0) + s"]
)
def test_a_formula_keeps_its_names(formula, rng):
    frame, eta = panel(rng)
    codes = frame.g.cat.codes.astype(int)
    frame = frame.assign(n=3 * codes, s="s" + codes.astype(str), y=eta + rng.normal(size=len(eta)))
    frame.loc[codes == 5, "y"], frame.loc[7, ["g", "n", "s"]] = np.nan, np.nan
    options = {"target": "mean", "contamination": None, "nan_policy": "omit"}
    ours, dense = both(lambda: regress(formula, frame, **options))
    assert_alike(ours, dense, frame[codes != 5])
    assert ours._terms == dense._terms
    with pytest.raises(ValueError, match="which the fit never saw"):
        ours.predict(frame)


def test_what_cannot_be_absorbed_gets_dummies(rng):
    frame, eta = panel(rng)
    frame["y"] = eta + rng.normal(size=len(eta))
    assert read_table("y ~ g + a:g", frame, None, True, "raise", codes=True).encoder.coded is None
    ours, dense = both(lambda: regress("y ~ a + g", frame, target=0.8))
    assert_array_equal(ours.params, dense.params)
    assert_array_equal(ours.predict(frame), dense.predict(frame))


def test_the_order_the_units_and_the_library_do_not_matter(rng):
    frame, eta = panel(rng, rng.integers(1, 60, 20))
    frame["g"] = frame.g.astype(str).radd("level")
    y, order = eta + rng.standard_t(3, len(eta)), rng.permutation(len(eta))
    fit, shuffled = regress(frame, y), regress(frame.iloc[order], 1e6 * y[order], workers=2)
    assert_allclose(shuffled.params / 1e6, fit.params, atol=1e-5)
    assert_array_equal(shuffled.outliers, fit.outliers[order])
    for dtype in (pl.String, pl.Categorical, pl.Enum(sorted(set(frame.g)))):
        other = pl.DataFrame(frame.to_dict("list")).cast({"g": dtype})
        assert_array_equal(regress(other, y).params, fit.params)


def test_an_exact_fit_and_a_factor_alone(rng):
    frame, _ = panel(rng)
    codes = frame.g.cat.codes.to_numpy()
    for X, y in ((frame, 2 * frame.a.to_numpy() + codes), (frame[["g"]], 1.0 * codes)):
        y[3] += 50
        fit = regress(X, y)
        assert_array_equal(np.flatnonzero(fit.outliers), [3])
        assert_allclose(fit.params[fit.names.index("g[5]")], 5)
        assert fit.params[0] == 0 and not fit.standard_errors.any()


def test_the_result_is_summarised_drawn_and_pickled(rng):
    frame, eta = panel(rng)
    y = rng.poisson(np.exp(3 + eta / 3))
    y[:3] = 5000
    for fit in (regress(frame, y), glm(frame, y, family="poisson")):
        assert repr(fit).startswith(("Regression(", "GeneralisedRegression("))
        assert "3 set aside" in fit.summary() and len(fit.plot().axes) == 3
        copy = pickle.loads(pickle.dumps(fit))
        assert_array_equal(copy.mean_interval(frame), fit.mean_interval(frame))


def test_memory_is_linear_in_the_rows(rng):
    frame, eta = panel(rng, [4] * 2000)
    y = eta + rng.normal(size=len(eta))
    tracemalloc.start()
    fit = regress(frame, y, groups=np.arange(len(y)) // 2)
    fit.summary(), fit.test("a"), fit.mean_interval(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * len(y)  # the dummies would take 16,000 bytes a row
    assert abs(fit.params[1] - 0.5) < 5 * fit.standard_errors[1] < 0.15
