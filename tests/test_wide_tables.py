"""`multi_index` on many columns, and how it shows factors and interactions."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

import rhofast


def test_two_hundred_columns_are_screened(rng):
    X = rng.normal(size=(1500, 200))
    truth = np.sin(2 * X[:, 7]) + X[:, 120] ** 2 / 2 + np.tanh(X[:, 50]) * np.tanh(X[:, 199]) * 2
    y = rng.normal(truth, 0.3)
    y[:40] = 999
    fit = rhofast.multi_index(X, y)
    assert fit.directions[:, [7, 50, 120, 199]].any(axis=0).all()
    assert np.std(fit.predict(X) - truth) < 0.25


def test_more_columns_than_rows(rng):
    X = rng.normal(size=(80, 150))
    fit = rhofast.multi_index(X, rng.normal(3 * X[:, 9]))
    assert np.abs(fit.directions[0]).argmax() == 9


def test_a_factor_is_one_line_and_one_panel(rng):
    X = pd.DataFrame({"x": rng.normal(size=900), "site": rng.choice(list("abcdef"), 900)})
    shifts = X.site.map(dict(zip("abcdef", [0, 3, -2, 1, 5, -4], strict=True)))
    fit = rhofast.multi_index(X, rng.normal(np.sin(2 * X.x) + shifts, 0.3), structure="additive")
    assert fit.summary().count("site") == 1
    figure = fit.plot()
    assert sorted(axis.get_xlabel() for axis in figure.axes) == ["site", "x"]
    pyplot.close(figure)


def test_own_effects_are_apart_from_interactions(rng):
    X = pd.DataFrame(rng.uniform(-1, 1, (2000, 2)), columns=["a", "b"])
    fit = rhofast.multi_index(X, rng.normal(2 * X.a + 3 * X.a * X.b, 0.1))
    rows = [line.split() for line in fit.summary().partition("in interactions")[2].splitlines()]
    sizes = {row[0]: [float(one) for one in row[1:]] for row in rows if len(row) == 3}
    np.testing.assert_allclose([sizes["a"], sizes["b"]], [[2 / 3**0.5, 1], [0, 1]], atol=0.25)


def test_a_factor_is_kept_beside_a_curve(rng):
    X = pd.DataFrame({"a": rng.normal(size=400), "f": rng.choice(list("uvw"), 400)})
    y = rng.poisson(np.exp(np.sin(2 * X.a) + 0.7 * (X.f == "v")))
    fit = rhofast.multi_index(X, y, family="poisson", structure="additive")
    low, high = fit.predict(pd.DataFrame({"a": 0.0, "f": ["u", "v"]}))
    assert 1.4 < high / low < 2.8
