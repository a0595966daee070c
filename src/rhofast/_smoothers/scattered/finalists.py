"""From all that the search on a table has visited, the few models that the rule chooses among."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rhofast._smoothers.scattered.growth import label
from rhofast._smoothers.scattered.model import Points, SumOfTerms
from rhofast._smoothers.scattered.terms import Term

_REACH = 12.0  # in score: models this far behind the best are not offered to the rule
_SCREENING_ROWS = 5000


def finalists(
    points: Points, best: SumOfTerms, pool: list[list[Term]], allowed: Collection[str]
) -> list[SumOfTerms]:
    """Return the best allowed model of each structure that is near the best of all, in order."""
    sample = points if len(points.y) < 2 * _SCREENING_ROWS else points.head(_SCREENING_ROWS)
    found = [best] * (label(best, allowed) is not None)
    bar = (
        min((one if sample is points else SumOfTerms(sample, one.terms)).score for one in found)
        if found
        else np.inf
    )
    searched = points.head(points.n_searched)
    seen = {_signature(best.terms)}
    for terms in reversed(pool):
        if _signature(terms) in seen:
            continue
        seen.add(_signature(terms))
        model = SumOfTerms(sample, terms)
        if model.score < bar + 5 * _REACH and label(model, allowed) is not None:
            bar = min(bar, model.score)
            if sample is not points:
                if found and searched is not points and _behind(searched, terms, found[0]):
                    continue
                model = SumOfTerms(points, terms)
            found.append(model.refined(4, 0.5).thinned())
    found = [one for one in found if label(one, allowed) is not None] or [SumOfTerms(points, [])]
    found.sort(key=lambda one: one.score)
    leaders = {label(one): one for one in reversed(found)}.values()
    return sorted(
        (one for one in leaders if one.score <= found[0].score + _REACH), key=lambda one: one.score
    )


def _behind(sample: Points, terms: Sequence[Term], leader: SumOfTerms) -> bool:
    """Return whether some terms lose on a sample. A loss there only grows with more rows."""
    return (
        SumOfTerms(sample, terms).refined(4, 0.5).score
        > SumOfTerms(sample, leader.terms).score + _REACH
    )


def _signature(terms: Sequence[Term]) -> tuple[Any, ...]:
    """Models that share this are the same structure, give or take a turn."""
    return tuple(
        sorted((one.width, one.straight, one.directions.tobytes() * one.aligned) for one in terms)
    )
