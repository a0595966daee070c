"""Joint tests, derived values, tables and groups."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special, stats

import rhofast


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame({"x": rng.normal(size=300), "site": rng.choice(list("abcd"), 300)})
    frame["y"] = rng.normal(2 * frame.x + 3 * (frame.site == "c"))
    frame["event"] = rng.random(300) < special.expit(frame.x - 0.5)
    return frame


def test_a_joint_test_is_walds(frame):
    fit = rhofast.regress("y ~ x + C(site)", frame, target="mean")
    values, covariance = fit.params[2:], fit.covariance[2:, 2:]
    wald = values @ np.linalg.solve(covariance, values)
    for terms in ("site", "C(site)", fit.names[2:], np.eye(5)[2:], np.eye(5)[[2, 3, 4, 4]]):
        found = fit.test(terms)
        assert found.statistic == pytest.approx(wald / 3) and found.df[0] == 3
    assert fit.test(fit.names[2]).p_value == pytest.approx(fit.p_values[2])
    renamed = frame.assign(site=frame.site.map(dict(zip("abcd", "zyxw", strict=True))))
    other = rhofast.regress(renamed[["x", "site"]], frame.y, target="mean").test("site")
    assert other.statistic == pytest.approx(wald / 3, rel=0.02)


@pytest.mark.parametrize(
    ("terms", "message"),
    [("cite", "no term"), ([], "pass a name"), ([[1, 0]], "2 columns"), ([0] * 5, "all zeros")],
)
def test_a_hypothesis_must_name_something(frame, terms, message):
    with pytest.raises(ValueError, match=message):
        rhofast.regress("y ~ x + site", frame).test(terms)


def test_derived_limits_follow_the_function(frame):
    fit = rhofast.glm("event ~ x", frame, family="binomial")
    ratios = fit.derived(np.exp, 0.9)
    np.testing.assert_allclose(np.transpose(ratios[1:]), np.exp(fit.confidence_interval(0.9)), 1e-4)
    # Fieller's limits are where the test of intercept + limit * slope = 0 just rejects.
    for limit in fit.derived(lambda b: -b[0] / b[1])[1:]:
        assert fit.test([1, limit]).p_value == pytest.approx(0.05, abs=0.003)
    near_zero = fit.params[1] - 0.7 * fit.standard_errors[1]
    assert fit.derived(lambda b: 1 / (b[1] - near_zero))[1:] == (-np.inf, np.inf)
    assert fit.derived(lambda b: (b[1] - near_zero) ** 2).low == pytest.approx(0, abs=1e-6)


def test_a_return_level_reaches_further_up(rng):
    fit = rhofast.fit("genextreme", stats.genextreme.rvs(-0.2, size=60, random_state=rng))
    level, low, high = fit.derived(lambda b: b[1] + b[2] * (1 - 0.01 ** b[0]) / b[0])
    assert high - level > 1.5 * (level - low) > 0
    assert pd.DataFrame(fit.table()).term.tolist() == ["c", "loc", "scale"]
    assert "<table>" in fit._repr_html_() and fit.test("scale").p_value < 1e-3


def test_the_table_and_the_summary(frame):
    frame.loc[:2, "y"], frame.loc[3, "x"] = 999, 500
    fit = rhofast.regress(frame[["x", "site"]].rename(columns={"x": "<x>"}), frame.y)
    table = pd.DataFrame(fit.table(0.9))
    np.testing.assert_array_equal(table[["low", "high"]], fit.confidence_interval(0.9))
    assert "&lt;x&gt;" in fit._repr_html_()
    assert "3 set aside, with y detached" in fit.summary() and "1 set aside, far" in fit.summary()


def line(x, a, b):
    return a + b * x


GROUPED = {
    "regress": lambda x, y, groups: rhofast.regress(x, y, groups=groups),
    "glm": lambda x, y, groups: rhofast.glm(x, y > 0, family="binomial", groups=groups),
    "curve_fit": lambda x, y, groups: rhofast.curve_fit(line, x, y, [1, 1], groups=groups),
}


@pytest.mark.parametrize("name", GROUPED)
def test_groups_keep_a_test_honest(name, rng):
    groups, rejected = np.repeat(np.arange(30), 12), 0
    for _ in range(30):
        y = rng.normal(size=30)[groups] + rng.normal(size=360)
        rejected += (
            GROUPED[name](groups % 2 + rng.normal(0, 0.1, 360), y, groups).p_values[1] < 0.05
        )
    assert rejected <= 6  # it would be about 12 without groups


def test_groups_are_only_labels(rng):
    groups, x, order = np.repeat(np.arange(25), 8), rng.normal(size=200), rng.permutation(200)
    y = rng.normal(size=25)[groups] + rng.normal(size=200)
    fit = rhofast.regress(x, y, groups=groups)
    other = rhofast.regress(x[order], y[order], groups=[f"g{-one}" for one in groups[order]])
    np.testing.assert_allclose(other.standard_errors, fit.standard_errors, 1e-4)
    np.testing.assert_array_equal(fit.params, rhofast.regress(x, y).params)
    alone, plain = (rhofast.regress(x, y, target="mean", groups=one) for one in (order, None))
    np.testing.assert_allclose(alone.standard_errors, plain.standard_errors, 0.03)
    holed = np.where(groups == 3, np.nan, groups)
    assert rhofast.regress(x, y, groups=holed, nan_policy="omit").n_samples == 192
    for bad, message in ((0 * groups, "single group"), (holed, "missing"), (groups[1:], "shape")):
        with pytest.raises(ValueError, match=message):
            rhofast.regress(x, y, groups=bad)


def test_a_plot_shows_every_risk(rng):
    x = rng.normal(size=(3000, 2))
    fit = rhofast.glm(x, rng.random(3000) < special.expit(2.7 * x[:, 0] - 6), family="binomial")
    figure = fit.plot()
    assert figure.axes[0].get_xlim()[1] >= fit.fitted[~fit.outliers].max()
    pyplot.close(figure)


def test_names_as_a_user_types_them(frame, rng):
    fit = rhofast.regress("y ~ I(x**2) + x * site", frame, target="mean")
    assert fit.test("I(x**2)").df[0] == 1 and fit.test("site:x").df[0] == 3
    assert fit.derived(lambda b: b["x"]).estimate == fit.params[fit.names.index("x")]
    table = frame[["x", "y"]].assign(w=rng.uniform(1, 2, 300), g=np.arange(300) // 10)
    assert rhofast.regress("y ~ .", table, weights="w", groups="g").names == ("intercept", "x")
    with pytest.raises(ValueError, match="scale is 100"):
        rhofast.regress("y ~ x", table, errors="gaussian", scale=100)
