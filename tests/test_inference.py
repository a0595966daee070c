import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from test_regress import ERRORS, simulate

from rhofast import regress


def inside(limits, values):
    return np.mean((limits[:, 0] <= values) & (values <= limits[:, 1]))


@pytest.mark.parametrize(
    ("law", "unequal", "runs"),
    [
        ("gaussian", False, 200),
        ("gaussian", True, 200),
        ("cauchy", False, 200),
        ("uniform", False, 60),
    ],
)
def test_coverage(law, unequal, runs):
    rng, scores = np.random.default_rng(1), []
    for _ in range(runs):
        X = rng.normal(size=(250, 4))
        y = ERRORS[law](rng, 250) * np.exp(0.5 * unequal * X[:, 0])
        y[:20] += 1e4
        fit, new = regress(X[:200], y[:200]), X[200:]
        scores.append(
            [
                inside(fit.confidence_interval(), 0),
                inside(fit.mean_interval(new), 0),
                inside(fit.prediction_interval(new), y[200:]),
            ]
        )
    assert_allclose(np.mean(scores, axis=0), 0.95, atol=0.03)


def test_least_squares_standard_errors_at_large_n(rng):
    fit = regress(*simulate(rng, 20_000, outliers=2000))
    assert_allclose(fit.standard_errors, 18_000**-0.5, 0.05)
    assert_allclose(np.sqrt(fit.covariance.diagonal()), fit.standard_errors)


def test_intervals_shrink_as_one_over_n_under_uniform_errors():
    rng = np.random.default_rng(0)
    few, many = (regress(*simulate(rng, n, law="uniform")).standard_errors for n in (200, 3200))
    assert (few / many).mean() > 9  # a regular estimator would gain 4


def test_p_values_agree_with_intervals(rng):
    fit = regress(rng.normal(size=(80, 3)), rng.normal(size=80))
    for j, p_value in enumerate(fit.p_values):
        assert np.abs(fit.confidence_interval(1 - p_value)[j]).min() < 1e-6


def test_weighted_prediction_intervals(rng):
    x, weights = rng.normal(size=2000), rng.choice([1, 25], 2000)
    fit = regress(x, rng.normal(size=2000) / np.sqrt(weights), weights=weights)
    limits = fit.prediction_interval([0, 0], weights=[1, 25])
    assert_allclose(np.diff(limits)[:, 0], [3.92, 3.92 / 5], 0.1)
    with pytest.raises(ValueError, match="weights is missing"):
        fit.prediction_interval([0])
    with pytest.raises(ValueError, match="level is 95"):
        fit.confidence_interval(95)


@pytest.mark.parametrize("p", [0, 1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_plot_shows_the_flagged_rows(p, weighted):
    rng = np.random.default_rng(0)
    X, y = simulate(rng, 100, p)
    y[:4] += 15
    figure = regress(X, y, weights=rng.uniform(1, 2, 100) if weighted else None).plot()
    figure.canvas.draw()
    assert_allclose(figure.axes[0].collections[-1].get_offsets()[:, 1], y[:4])
    labels = ", ".join(label.get_text() for label in figure.axes[1].texts)
    assert sorted(labels.split(", ")) == ["0", "1", "2", "3"]
    pyplot.close(figure)


@pytest.mark.parametrize("kind", ["noisy group", "proportional"])
def test_a_scale_that_varies_is_not_taken_for_outliers(kind):
    rng, scores = np.random.default_rng(0), []
    for _ in range(150):
        x = 1.0 * (np.arange(300) % 3 == 0) if kind == "noisy group" else rng.lognormal(size=300)
        y = rng.normal(x, 1 + 9 * x if kind == "noisy group" else 0.3 * x)
        fit, wide = regress(x[:200], y[:200]), x[200:] >= 1
        limits = fit.prediction_interval(x[200:][wide])
        scores.append([inside(fit.confidence_interval()[1:], 1), inside(limits, y[200:][wide])])
    assert_allclose(np.mean(scores, axis=0), 0.95, atol=0.04)
    assert "varies with x1" in fit.summary()


def test_far_rows_stay_at_the_edge_of_the_plot():
    X, y = simulate(np.random.default_rng(0), 100, 1)
    X[0], y[1] = 99999, 1e308
    figure = regress(X, y).plot()
    figure.canvas.draw()
    assert np.abs([figure.axes[0].get_xlim(), figure.axes[0].get_ylim()]).max() < 10
    pyplot.close(figure)
