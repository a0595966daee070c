"""The forests and the factors of `multi_index`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import rhofast
from rhofast._dispatch import core


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_a_tree_matches_a_plain_transcription(rng):
    columns, y, weights = rng.normal(size=(3, 101)), rng.normal(size=101), rng.uniform(0.1, 2, 101)
    draws, expected, nodes = rng.random((50, 3)), np.empty(101), [np.arange(101)]

    def squares(rows):
        return weights[rows] @ (y[rows] - np.average(y[rows], weights=weights[rows])) ** 2

    for rows, shares in zip(nodes, draws, strict=False):
        expected[rows] = np.average(y[rows], weights=weights[rows])
        pairs = zip(columns[:, rows], shares, strict=True)
        sides = [x <= x.min() + share * np.ptp(x) for x, share in pairs]
        cuts = [(rows[one], rows[~one]) for one in sides if 4 <= one.sum() <= len(rows) - 4]
        nodes += min(cuts, key=lambda cut: sum(map(squares, cut)), default=())
    tree = core.grow_tree(columns, y, weights, draws, 4)
    np.testing.assert_allclose(core.tree_values(tree, columns), expected)


def test_a_cut_moves_to_a_step_but_not_to_noise(rng):
    columns, noise, draws = rng.random((1, 2000)), rng.normal(size=2000), np.full((4, 1), 0.58)
    step, flat = (
        core.grow_tree(columns, y, np.ones(2000), draws, 700, 30.0)[0, 1]
        for y in (noise + 3 * (columns[0] > 0.42), noise)
    )
    assert abs(step - 0.42) < 0.032 and abs(flat - 0.58) < 0.01


def test_forests_add_a_deep_interaction(rng):
    X = rng.uniform(-1, 1, (3000, 4))
    truth = X[:, 3] + 2 * (X[:, :3] > 0).all(axis=1)
    fit = rhofast.multi_index(X[:1000], rng.normal(truth[:1000], 0.3))
    predictions = fit.predict(X)
    smooth = fit._predictor(X) - truth
    assert rms((predictions - truth)[1000:]) < 0.95 * smooth[1000:].std()
    np.testing.assert_allclose(predictions[:1000], fit.estimate)
    parts = sum(fit.components) + fit.remainder + fit.estimate.mean()
    np.testing.assert_allclose(parts, fit.estimate, atol=1e-9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), predictions)


def test_forests_stay_out_of_a_smooth_fit_and_of_a_named_structure(rng):
    X = rng.normal(size=(8, 400, 2))
    fits = [rhofast.multi_index(x, rng.normal(np.sin(2 * x[:, 0]), 0.3)) for x in X]
    assert sum(fit.remainder.any() for fit in fits) <= 4
    y = np.sign(X[0]).prod(axis=1)
    assert not rhofast.multi_index(X[0], y, structure="additive").remainder.any()


def test_a_factor_is_one_term_whatever_its_names(rng):
    codes, x = np.arange(400) % 20, rng.normal(size=400)
    y = rng.normal(np.sin(2 * x) + np.linspace(-1, 1, 20)[codes])
    frames = [
        pd.DataFrame({"x": x, "site": [f"s{k}" for k in names[codes]]})
        for names in (np.arange(20), rng.permutation(20))
    ]
    one, other = (rhofast.multi_index(frame, y, structure="additive") for frame in frames)
    assert len(one.partition) == 2
    np.testing.assert_allclose(one.estimate, other.estimate, atol=0.02)
    # Shrunk levels leave some of their effect in the residuals.
    assert one.residuals @ np.linspace(-1, 1, 20)[codes] > 0


def test_rows_that_trees_predict_are_no_outliers(rng):
    sites = rng.uniform(size=(40, 3))
    codes = np.arange(800) % 40
    y = np.where(codes == 0, 1.5, 3.0 * (sites[codes, 0] > 0.5)) + rng.normal(0, 0.01, 800)
    y[1:9] = 99
    fit = rhofast.multi_index(sites[codes] + rng.normal(0, 1e-3, (800, 3)), y)
    assert fit.outliers[1:9].all()
    assert fit.outliers[codes == 0].mean() < 0.5
    assert rms(fit.residuals[codes == 0]) < 0.5


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_rare_events_are_not_followed_one_by_one(family, rng):
    tables, peaks = rng.normal(size=(6, 500, 4)), []
    for count, X in enumerate(tables, 1):
        peaks.append(rhofast.multi_index(X, np.arange(500) < count, family=family).estimate.max())
    assert np.median(peaks) < 0.1
    high = rhofast.multi_index(X, np.zeros(500), family=family).mean_interval(X)[:, 1]
    assert high.min() > 3 / 500 and high.max() < 0.03  # the rule of three is the least it may be
