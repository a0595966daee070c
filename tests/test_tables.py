import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rhofast import regress
from rhofast._data import read_table
from rhofast.sklearn import RhoRegressor

LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    a, b, g = rng.normal(size=200), rng.integers(1, 9, 200), rng.choice(["u", "v", "w"], 200)
    y = 1 + 2 * a - b + 3 * (g == "v") + 0.1 * rng.normal(size=200)
    y[:10] += 40
    return {"a": a, "b": b, "g": g.tolist(), "y": y}


@LIBRARIES
def test_names_and_factors(data, frame):
    table = frame(data)
    fit = regress(table[["a", "b", "g"]], table["y"])
    assert fit.names == ("intercept", "a", "b", "g[v]", "g[w]")
    assert_allclose(fit.params, [1, 2, -1, 3, 0], atol=0.06)
    assert_allclose(fit.predict(frame({"g": ["v"], "b": [1], "a": [0.0]})), 3, atol=0.06)
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        fit.predict(table[["a", "g"]])
    with pytest.raises(ValueError, match="level 'z'"):
        fit.predict(frame({"g": ["z"], "b": [1], "a": [0.0]}))
    with pytest.raises(TypeError, match="must be a frame"):
        fit.predict(np.ones((1, 4)))
    cells = regress(table[["g", "a", "b"]], table["y"], intercept=False)
    assert_allclose(cells.params, [1, 4, 1, 2, -1], atol=0.06)


@LIBRARIES
def test_numeric_frames_match_arrays(data, frame):
    table, X = frame(data)[["a", "b"]], np.column_stack([data["a"], data["b"]])
    fit = regress(table, data["y"])
    assert_array_equal(fit.params, regress(X, data["y"]).params)
    assert_allclose(fit.predict(table[["b", "a"]]), fit.predict(X), atol=1e-13)
    with pytest.raises(ValueError, match="X has 1 columns"):
        fit.predict(X[:, :1])


def test_declared_level_order(data):
    order = ["w", "unused", "v", "u"]
    for X in (
        pd.DataFrame({"g": pd.Categorical(data["g"], order)}),
        pl.DataFrame({"g": pl.Series(data["g"], dtype=pl.Enum(order))}),
    ):
        assert regress(X, data["y"]).names == ("intercept", "g[v]", "g[u]")
    coded = pd.DataFrame({"b": pd.Categorical(data["b"] % 2)})
    fit = regress(coded, data["y"])
    assert fit.names == ("intercept", "b[1]")
    assert_allclose(fit.predict(pd.DataFrame({"b": [0, 1]})), np.cumsum(fit.params))


@LIBRARIES
@pytest.mark.parametrize("formula", [False, True])
def test_nulls(data, frame, formula):
    whole = frame({name: values[2:] for name, values in data.items()})
    data["g"][0], data["a"][1] = None, np.nan

    def fit(table, **options):
        if formula:
            return regress("y ~ a + b + g", table, **options)
        return regress(table[["a", "b", "g"]], table["y"], **options)

    with pytest.raises(ValueError, match="column 'a' has 1 NaN"):
        fit(frame(data))
    result = fit(frame(data), nan_policy="omit")
    assert_array_equal(result.params, fit(whole).params)
    assert_array_equal(result.outliers, [False, False, *fit(whole).outliers])
    assert np.isnan(result.predict(frame(data))).nonzero()[0].tolist() == [0, 1]


def test_masked_and_nullable(data):
    a, y = data["a"], data["y"]
    expected, mask = regress(a[1:], y[1:]).params, np.arange(200) == 0
    nullable = pd.Series(a, dtype="Float64").mask(mask)
    for X, response in (
        (np.ma.array(a, mask=mask), y),
        (a, np.ma.array(y, mask=mask)),
        (nullable, y),
        (nullable.to_frame(), y),
    ):
        assert_array_equal(regress(X, response, nan_policy="omit").params, expected)
        with pytest.raises(ValueError, match="NaN"):
            regress(X, response)


def test_misaligned_indexes(data):
    table = pd.DataFrame(data)
    with pytest.raises(ValueError, match="different indexes"):
        regress(table[["a"]], table["y"].sort_values())


@LIBRARIES
def test_formulas(data, frame):
    table = frame(data)
    fit = pickle.loads(pickle.dumps(regress("y ~ center(a) + C(b) + g", data=table)))
    assert "C(b)[T.2]" in fit.names
    assert_allclose(fit.predict(table[:20]), (data["y"] - fit.residuals)[:20], atol=1e-9)
    with pytest.raises(ValueError, match="does not apply"):
        fit.predict(frame({"a": [0.0], "b": [77], "g": ["u"]}))
    assert regress("y ~ a - 1", table, weights="b").names == ("a",)
    with pytest.raises(ValueError, match="absent"):
        regress("y ~ absent", table)
    with pytest.raises(ValueError, match="transformations"):
        regress("y ~ log(a)", table)


@parametrize_with_checks([RhoRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search(data):
    X = pd.DataFrame(data)[["a", "b"]]
    model = make_pipeline(StandardScaler(), RhoRegressor())
    grid = {"rhoregressor__fit_intercept": [False, True]}
    search = GridSearchCV(model, grid, scoring="neg_median_absolute_error").fit(X, data["y"])
    assert search.best_params_ == {"rhoregressor__fit_intercept": True}
    direct = RhoRegressor().fit(X, data["y"])
    assert_array_equal(direct.coef_, regress(X, data["y"]).params[1:])
    assert direct.result_.names == ("intercept", "a", "b")


def test_a_formula_reads_only_its_variables(data):
    table = pd.DataFrame(data).assign(v=np.nan, C=np.nan, high=data["b"] > 4, when=pd.Timestamp(0))
    assert regress("y ~ a + I(g == 'v') + C(b) + I(~high & (a > 0))", table).n_samples == 200
    fit = regress("np.abs(y) ~ . - v - C - when", table)
    assert len(fit.predict(table[["a", "b", "g", "high"]])) == 200
    with pytest.raises(ValueError, match="must have the form"):
        regress("y ~ a | g", table)


def test_series_of_labels_and_mixed_columns(data):
    assert regress(pd.Series(data["g"], name="g"), data["y"]).names[1:] == ("g[v]", "g[w]")
    with pytest.raises(ValueError, match="mixes numbers with labels"):
        regress(pd.DataFrame({"a": ["?", *data["a"][1:]]}), data["y"])


@LIBRARIES
def test_terms_hold_their_columns(data, frame):
    def encoder(X, y):
        return read_table(X, y, None, True, "raise").encoder

    table = frame(data)
    assert encoder(np.eye(200, 2), data["y"]).terms == {"x1": (0,), "x2": (1,)}
    assert encoder(table[["g", "a"]], data["y"]).terms == {"g": (0, 1), "a": (2,)}
    crossed = encoder("y ~ a * g", table)
    assert crossed.terms == {"a": (0,), "g": (1, 2), "a:g": (3, 4)}
    assert crossed.picking([3, 4, 0]).terms == {"a:g": (0, 1), "a": (2,)}
