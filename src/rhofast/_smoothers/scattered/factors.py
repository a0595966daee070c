"""The dummies of a factor as one term, whose levels are shrunk toward their common mean."""

from collections.abc import Iterable, Sequence

import numpy as np

from rhofast._data.validation import Flags
from rhofast._smoothers.scattered.model import Points
from rhofast._smoothers.scattered.terms import Term


def with_factors(points: Points, terms: Iterable[Sequence[int]], varies: Flags) -> Points:
    """Return the points with a term for each group of the table's columns that codes a factor.

    Its index ranks the levels by their mean y, so a block that takes it does not depend on their
    names either. The points hold only the columns that vary.
    """
    places, found = varies.cumsum() - 1, []
    for term in terms:
        own = places[[j for j in term if varies[j]]]
        columns = points.columns[own]
        low, high = columns.min(axis=1), columns.max(axis=1)
        dummies = columns > low[:, None]
        two_valued = np.array_equal(dummies, columns == high[:, None])
        if len(own) < 2 or not two_valued or dummies.sum(axis=0).max() > 1:
            continue
        codes = np.arange(1, len(own) + 1) @ dummies
        masses = np.bincount(codes, points.weights)
        means = np.bincount(codes, points.weights * points.y) / (masses + 1e-300)
        ranks = np.lexsort((masses, means)).argsort()
        direction = np.zeros((1, len(points.columns)))
        direction[0, own] = (ranks[1:] - ranks[0]) / (high - low)
        levels = np.arange(len(ranks)) - ranks[0] + direction[0, own] @ low
        length = np.linalg.norm(direction)
        found.append(Term.of_factor(direction / length, levels / length))
    return points._replace(factors=tuple(found))
