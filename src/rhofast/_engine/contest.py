"""The contest: equation (76) of Baraud, Birgé and Sart, among candidates on the same rows."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._rho.minimax import criterion
from rhofast._threads import ordered_map, spans

_ROWS = 8192  # whose log densities are held at a time


def contest(
    log_densities: Callable[[slice], Floats],
    penalties: Floats,
    n_rows: int,
    votes: Floats | None = None,
    workers: int = 1,
) -> Floats:
    """Return each candidate's Υ. `log_densities` gives a row for each, on a span of the table.

    `votes` are the weights of the table's rows in T.
    """
    if len(penalties) == 1:
        return np.zeros(1)
    return criterion(statistics(log_densities, len(penalties), n_rows, votes, workers), penalties)


def statistics(
    log_densities: Callable[[slice], Floats], count: int, n_rows: int, votes: Floats | None,
    workers: int,
) -> Floats:  # fmt: skip
    """Return T for each pair of `count` candidates. It is a sum over the rows."""

    def statistic(span: slice) -> Floats:
        logs, lower = log_densities(span), np.zeros((count, count))
        weights = None if votes is None else votes[span]
        core.pair_sums(logs, weights, True, 0, 0, logs.shape[1], lower)
        return lower - lower.T

    parts = ordered_map(statistic, spans(n_rows, _ROWS), workers)
    return reduce(np.add, parts)
