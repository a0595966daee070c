"""Where a search begins: trial shapes, each placed to match the sample's median and spread."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import hypot, inf, isfinite, isnan, nan, prod
from typing import NamedTuple

import numpy as np

from rhofast._densities.sample import Sample, centre_and_spread, column_units
from rhofast._dispatch import core
from rhofast.families._catalogue import UserFamily
from rhofast.families._scipy import CircularFamily

Shapes = tuple[float, ...]

_POOL = (-4, -1.5, -0.5, 0, 0.15, 0.4, 0.8, 1.5, 3, 6, 15, 50)
_WHOLE_POOL = (-5, 0, 1, 2, 3, 5, 10, 20, 50, 150, 500)
_LEVELS = (np.arange(41) + 0.5) / 41
_GRID = np.linspace(-1, 1, 201)


class Standard(NamedTuple):
    """The standard form of a family at some shapes."""

    shapes: Shapes
    ends: tuple[float, float]
    centre: float = 0.0
    spread: float = 1.0


def _combinations(
    family: core.DensityFamily, held: Shapes, extra: Sequence[float]
) -> Iterator[Shapes]:
    """Yield every combination of trial values, or a seeded sample of them if there are many."""
    pools = []
    for (name, (low, high)), value in zip(family.shapes.items(), held, strict=False):
        whole = name in family.integers
        pool = [*_WHOLE_POOL, *map(round, extra)] if whole else [*_POOL, *extra]
        if not whole:
            pool += [low + 0.3, low + 2, high - 0.3, high - 2]
            pool += [low + (high - low) * share for share in (0.1, 0.5, 0.9)]
            pool = [one for one in pool if (low and high) or one in _POOL or extra or high < inf]
        inside = sorted({float(one) for one in pool if low < one < high})
        pools.append(inside if isnan(value) else [value])
    most = 300 if extra else 30 * len(pools)
    if prod(map(len, pools)) <= max(most, 1):
        yield from itertools.product(*pools)
        return
    rng = np.random.default_rng(0)
    drawn = zip(*(rng.choice(pool, 6 * most).tolist() for pool in pools), strict=True)
    yield from itertools.islice(filter(family.support, dict.fromkeys(drawn)), most)


def _with_held(shapes: Shapes, held: Shapes) -> Shapes:
    return tuple(one if isnan(value) else value for one, value in zip(shapes, held, strict=False))


def _standard(family: core.DensityFamily, shapes: Shapes) -> Standard | None:
    """Find the median and spread by quadrature, since many quantile functions are slow."""
    ends = family.support(shapes)
    if ends is None:
        return None
    lower, upper = ends
    if isfinite(lower) and isfinite(upper):
        edges = lower + (upper - lower) / (1 + np.exp(-16 * _GRID))
    elif isfinite(lower) or isfinite(upper):
        reach = np.exp(np.sinh(3.7 * _GRID))
        edges = lower + reach if isfinite(lower) else upper - reach[::-1]
    else:
        edges = np.sinh(9 * _GRID) / 10
    masses = np.exp(family.log_density((edges[1:] + edges[:-1]) / 2, shapes)) * np.diff(edges)
    cumulative = np.append(0, np.nan_to_num(masses, posinf=0).cumsum())
    if not 0.5 < cumulative[-1] < 2:
        return None
    centre, spread = centre_and_spread(np.interp(_LEVELS * cumulative[-1], cumulative, edges))
    return Standard(shapes, ends, centre, spread) if spread else None


@lru_cache(maxsize=512)
def _standards(family: core.DensityFamily, given: tuple[float | None, ...]) -> list[Standard]:
    held = tuple(nan if value is None else value for value in given)
    trials = [_with_held(one, held) for one in family.starts] or _combinations(family, held, ())
    found = (_standard(family, shapes) for shapes in dict.fromkeys(trials))
    return [one for one in found if one is not None]


def standards(family: core.DensityFamily, held: Shapes, sample: Sample) -> list[Standard]:
    """Return the trial shapes. Without a loc and a scale to adjust, they depend on the sample."""
    if isinstance(family, CircularFamily):
        return [Standard(_with_held(one, held), (-inf, inf)) for one in family.starts]
    if not (family.discrete or isinstance(family, UserFamily)):
        return _standards(family, tuple(None if isnan(value) else value for value in held[:-2]))
    centre, spread = sample.centre - held[-2], sample.spread
    trials = [_with_held(one, held) for one in family.guesses(centre, held)]
    if not trials:
        extra = [centre, spread, spread**2, 1 / spread, centre + 3 * spread, centre - 3 * spread]
        extra += [6 * spread, 2 * centre, 10 * centre, 1 / (1 + abs(centre))]
        if sample.rows is not None:
            extra = np.concatenate(column_units(sample.rows)).tolist()
        trials = list(_combinations(family, held, [one for one in extra if isfinite(one)]))
    return [Standard(one, (-inf, inf)) for one in dict.fromkeys(trials) if family.support(one)]


def placed(standard: Standard, held: Shapes, sample: Sample, stretch: float) -> Shapes:
    """Return the parameters that match the sample, with any free scale stretched."""
    loc, scale = held[-2:]
    if isnan(scale):
        scale = sample.spread / standard.spread
        if not isnan(loc):
            scale = hypot(sample.spread, sample.centre - loc)
            scale /= hypot(standard.spread, standard.centre)
        scale *= stretch
    return (*standard.shapes, sample.centre - scale * standard.centre if isnan(loc) else loc, scale)
