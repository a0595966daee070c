"""`select_model` and `select_features`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from checks import check_result

import rhofast
from rhofast._engine.selection.stepwise import Subsets
from rhofast._engine.selection.terms import TermColumns


@pytest.mark.parametrize("noise", ["standard_normal", "random"])
def test_select_model_finds_the_degree(noise, rng):
    x = rng.uniform(-2, 2, 250)
    y = 1 + x - x**3 + getattr(rng, noise)(250)
    y[:20] += 60
    designs = {degree: np.vander(x, degree + 1)[:, :-1] for degree in range(7)}
    result = rhofast.select_model(designs, y)
    assert (result.index, result.label, result.ranking[0].size) == (3, "3", 4)
    np.testing.assert_array_equal(result.params, rhofast.regress(designs[3], y).params)
    assert rhofast.select_model(designs, y, prior="paper").index == 3
    assert rhofast.select_model(designs, y, penalty=[0, 0, 0, 1e4, 1, 9, 9]).index == 4
    check_result(result, designs[3][:9])


def test_formulas_compete_on_the_same_rows(rng):
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "a", "b"])
    frame["y"] += 2 * frame.a
    frame.loc[:9, "b"] = np.nan
    result = rhofast.select_model(["y ~ 1", "y ~ a", "y ~ a + b"], frame, nan_policy="omit")
    assert (result.n_samples, len(result.outliers)) == (110, 120)
    assert result.ranking[-1].label == "y ~ 1"


def test_select_features(rng):
    X = rng.normal(size=(200, 600))
    y = 2 * X[:, [3, 77, 500]].sum(axis=1) + rng.normal(size=200)
    X[:10] += 6
    y[10:20] = 1e6
    lines = []
    result = rhofast.select_features(X, y, progress=lines.append)
    assert {3, 77, 500} <= set(result.selected) and len(result.selected) <= 4 and lines
    check_result(result, X[:9])
    empty = rhofast.select_features(X, rng.standard_t(3, 200), prior="paper")
    assert len(empty.selected) <= 1 and empty.predict(X).shape == (200,)


def test_links(rng):
    X = rng.normal(5, 2, (200, 40))
    y = np.exp(0.3 * X[:, 4] - 0.3 * X[:, 9] + 1) + rng.normal(0, 0.3, 200)
    y[:15] = -90
    result = rhofast.select_features(X, y, links=["identity", np.exp])
    assert (result.link, result.selected.tolist()) == ("exp", [4, 9])
    np.testing.assert_allclose(result.params, [1, 0.3, -0.3], atol=0.1)
    check_result(result, X[:9])


def test_the_subset_search_is_exhaustive_when_small(rng):
    X = rng.normal(size=(8, 60)) + 2 * rng.normal(size=60)
    y = X[1] - X[2] + 0.4 * X[5] + rng.normal(size=60)

    def score(subset):
        design = np.vstack([np.ones(60), X[list(subset)]]).T
        return 30 * np.log(np.linalg.lstsq(design, y, rcond=None)[1][0]) + 2 * len(subset)

    every = [one for size in range(9) for one in itertools.combinations(range(8), size)]
    near, _ = Subsets(
        X, y, np.ones(60), 60, TermColumns(8, [], lambda _, size: 2 * size, 8)
    ).search(())
    assert near[0] == min(every, key=score)


x, y = np.arange(8.0), np.array([1, 0, 3, 2, 5, 4, 9, 7.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rhofast.glm(x, -y, family="poisson"), "negative"),
        (lambda: rhofast.glm(x, y, family="binomial", trials=5), "exceed trials"),
        (lambda: rhofast.glm(x, y, family="gamma"), "nonpositive value, at row 1"),
        (lambda: rhofast.glm(x, y, family="poisson", offset=[1, 2]), "offset has 2"),
        (lambda: rhofast.select_model([x, x[1:]], y), r"designs\[1\]: X has 7 rows"),
        (lambda: rhofast.select_model([x, x**2], y, prior=[0, 0]), r"\(75\)"),
        (lambda: rhofast.select_features(x, y, links=[np.sin]), "not monotone"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_strong_effect_is_no_outlier(rng):
    X = (rng.random((200, 10)) < 0.1) * 1.0
    selected = rhofast.select_features(X, rng.normal(50 * X[:, 2])).selected
    assert 2 in selected and len(selected) <= 2
    slope = rhofast.glm(X[:, 2], rng.poisson(np.exp(5 * X[:, 2])), family="poisson").params[1]
    assert slope == pytest.approx(5, abs=0.4)


def test_features_of_a_response_that_is_mostly_zero(rng):
    X = rng.normal(size=(300, 5))
    y = rng.poisson(np.exp(X[:, 0] - 1))
    assert 0 in rhofast.select_features(X, y).selected
    assert 0 in rhofast.select_features(X, y, links=["exp"]).selected


def test_select_model_does_not_depend_on_the_workers(rng):
    x = rng.uniform(-2, 2, 200)
    designs, y = [np.vander(x, k) for k in range(1, 6)], x**2 + rng.standard_t(3, 200)
    one, two = (rhofast.select_model(designs, y, workers=workers) for workers in (1, 2))
    assert one.ranking == two.ranking


@pytest.mark.parametrize("kind", ["amounts", "rare amounts", "rare events"])
def test_selections_on_a_response_that_is_mostly_zero(kind, rng):
    X = rng.normal(size=(3000, 6))
    latent = X[:, 1] - X[:, 2] + rng.normal(size=3000)
    y = latent > 3 if kind == "rare events" else np.maximum(latent - 2 * ("rare" in kind), 0)
    assert rhofast.select_features(X, y).selected.tolist() == [1, 2]
    assert rhofast.select_model([X[:, :1], X[:, 1:3], X[:, :4]], y).index == 1


def test_a_skewed_leader_meets_rivals_that_cannot_take_its_law(rng):
    x = rng.uniform(0, 1, 300)
    y = 1 + 0.3 * x + 0.2 * rng.exponential(size=300)
    result = rhofast.select_features(x, y, links=["identity", "exp", "softplus"])
    assert result.selected.tolist() == [0]
    designs = [np.column_stack([np.ones(300), x]), np.column_stack([1 - x, x])]
    assert (
        len(rhofast.select_model(designs, 5 + x + rng.gumbel(size=300), intercept=False).ranking)
        == 2
    )
