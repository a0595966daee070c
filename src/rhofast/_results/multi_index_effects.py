"""Part each term's own effect from its interactions, by Friedman's (2001) partial dependence.

A term is a numeric column, or all the dummies of a factor.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core

_ROWS = 100  # the number of rows over which the other terms are averaged
_PLACES = 80  # the number of values at which a numeric column's effect is computed


class Effect(NamedTuple):
    term: str
    columns: tuple[int, ...]
    places: Floats  # rows of values of those columns: each level, or a grid
    own: Floats  # the effect at each place, which averages 0 over the rows
    own_size: float  # its root mean square
    joint_size: float  # that of what the term adds only together with others

    @property
    def is_factor(self) -> bool:
        return bool(np.isin(self.places, (0, 1)).all())


def _effect(
    term: str, columns: Sequence[int], X: Floats, others: Floats, fit: Callable[[Floats], Floats]
) -> Effect:
    counts: Any
    places, counts = np.unique(X[:, columns], axis=0, return_counts=True)
    if len(places) > _PLACES and len(columns) == 1:
        grid = np.union1d(
            np.quantile(X[:, columns], np.linspace(0, 1, _PLACES // 2)),
            np.linspace(places.min(), places.max(), _PLACES // 2),
        )
        nearest = (grid[1:] / 2 + grid[:-1] / 2).searchsorted(places[:, 0])
        places, counts = grid[:, None], np.bincount(nearest, counts, len(grid))
    elif len(places) > max(_PLACES, 2 * len(columns)):  # a spline of a formula, say
        chosen = core.spread_rows(_PLACES, len(places))
        places, counts = places[chosen], counts[chosen]
    rows = np.tile(others, (len(places), 1, 1))
    rows[..., columns] = places[:, None]
    values, shares = (
        fit(rows.reshape(-1, X.shape[1])).reshape(len(places), -1),
        counts / counts.sum(),
    )
    values -= shares @ values
    own = values.mean(axis=1)
    unit = np.abs(values).max() or 1.0
    parts = ((own / unit) ** 2, (((values - own[:, None]) / unit) ** 2).mean(axis=1))
    own_size, joint_size = (float(unit * np.sqrt(shares @ one)) for one in parts)
    return Effect(
        term, tuple(columns), places, own, own_size, joint_size * (joint_size > 1e-9 * unit)
    )


def effects(
    terms: Mapping[str, Sequence[int]], X: Floats, fit: Callable[[Floats], Floats]
) -> list[Effect]:
    """Return the effect of each of some terms on a `fit`, over the rows of X, strongest first."""
    others = X[np.lexsort(X.T)[core.spread_rows(min(_ROWS, len(X)), len(X))]]
    found = [_effect(term, list(columns), X, others, fit) for term, columns in terms.items()]
    return sorted(found, key=lambda one: -np.hypot(one.own_size, one.joint_size))
