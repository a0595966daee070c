"""The mean of piecewise polynomials, against a sum over every partition."""

import itertools

import numpy as np
import pytest

from rhofast._dispatch import core
from rhofast._smoothers.local.pieces import fit_pieces


def piece(y, sharpness, price):
    """Return a piece's weight and its mean fit, over the degrees."""
    x = np.linspace(-1, 1, len(y))
    fits = [np.polynomial.Legendre.fit(x, y, d, [-1, 1])(x) for d in range(min(len(y), 6))]
    weights = np.exp([-sharpness * ((y - f) ** 2).sum() - price * d for d, f in enumerate(fits, 1)])
    return weights.sum(), weights @ fits / weights.sum()


@pytest.mark.parametrize("n", [1, 2, 7, 10])
def test_the_mean_is_over_every_partition(n, rng):
    y, total, mass = rng.normal(50, 2, n), np.zeros(n), 0
    pieces = {(a, b): piece(y[a:b], 0.4, 1.5) for a, b in itertools.combinations(range(n + 1), 2)}
    for cuts in itertools.product([False, True], repeat=n - 1):
        parts = [pieces[one] for one in itertools.pairwise(np.flatnonzero([True, *cuts, True]))]
        weight = np.prod([one[0] for one in parts]) * np.exp(-2 * sum(cuts))
        total, mass = total + weight * np.concatenate([one[1] for one in parts]), mass + weight
    np.testing.assert_allclose(core.piecewise_mean(y, 0.4, 1.5, 2, 1e-3), total / mass, 1e-8)


def test_long_pieces_and_high_jumps(rng):
    x = np.linspace(0, 1, 20_000)
    truth = 1e4 * (x**3 - (x > 0.3)) + 3 * (x > 0.8)
    assert np.std(fit_pieces(rng.normal(truth)) - truth) < 0.08
