import numpy as np
import pytest

from rhofast._data.ties import merge_near_ties
from rhofast._engine.observations import Observations


@pytest.mark.parametrize("unit", [1, 2.54e-30, -7e40])
@pytest.mark.parametrize("level", [0, 20, 1e5])
@pytest.mark.parametrize("spread", [0.02, 3])
def test_differences_of_readings_tie(level, spread, unit, rng):
    before = rng.normal(level, 30, 3000).round(1)
    change = rng.normal(0.1, spread, 3000).round(1)
    x = np.sort(unit * ((before + change).round(1) - before + 0.1 + 0.2 - 0.3))
    merged = merge_near_ties(x)
    assert len(np.unique(merged)) == len(np.unique(change)) < len(np.unique(x))
    np.testing.assert_allclose(merged, x, atol=1e-9 * abs(unit))


@pytest.mark.parametrize("size", [1, 2, 10, 5000])
def test_distinct_values_stay(size, rng):
    far = 1e20 * rng.random(size // 3)
    for x in (
        1.7e9 + rng.random(size),
        1.7e15 + rng.integers(0, 3, size),
        np.append(1.7e12 + rng.integers(0, 9, size + 2), 0),
        rng.gamma(0.05, size=size),
        np.append(rng.normal(size=size).round(1), far),
        np.append(rng.normal(size=size + 3), [-1.7e308, 1.7e308]),
    ):
        np.testing.assert_array_equal(merge_near_ties(np.sort(x)), np.sort(x))


def test_the_engine_sees_a_heap_through_its_last_bits(rng):
    y = np.append(rng.choice([0.3, 0.1 + 0.2], 70), rng.normal(size=30))
    assert Observations.of(y, 1.0, np.arange(100)).at_mode.tolist() == [True] * 70 + [False] * 30
