"""Screen a wide table down to the terms that are worth a search.

Terms enter one at a time, by how much of the residual a few smooth functions of each explain. The
products of a term with those already in count too, so that a pure interaction can be found.
"""

from math import log

import numpy as np
lazy from scipy.stats import rankdata

from rhofast._data import Table
from rhofast._data.validation import SEED, TINY, Floats
from rhofast._dispatch import core

SEARCHED_COLUMNS = 30  # past which the search is slow, and finds structure in noise
_ROWS = 5000  # on which terms are judged
_N_WAVES = 5  # cosines of a column's ranks
_FEWEST = 8  # terms that are kept, even if they explain no more than chance would


def _orthonormal(features: Floats) -> Floats:
    """Return rows that span the same centred functions."""
    _, sizes, rows = np.linalg.svd(features - features.mean(axis=1, keepdims=True), False)
    return np.asarray(rows[sizes > 1e-6 * np.sqrt(features.shape[1])], float)


def _best_pair(lines: Floats, residual: Floats) -> tuple[int, int, float]:
    """Return the two columns whose product explains most of a residual, and its chi-squared."""
    scores = (lines * residual) @ lines.T
    ratios = np.triu(scores**2 / ((lines * residual) ** 2 @ lines.T**2 + TINY), 1)
    first, second = np.unravel_index(ratios.argmax(), ratios.shape)
    return int(first), int(second), float(ratios.max())


def screened(table: Table) -> Table:
    """Return the table with the other terms' columns set to zero, which the search leaves out."""
    n_rows, width = table.X.shape
    most = min(SEARCHED_COLUMNS, n_rows // 2)
    if width <= most:
        return table
    ranks = (rankdata(table.X, axis=0).T - 0.5) / n_rows
    y = rankdata(table.y) / n_rows  # which no gross error can move
    keys = np.random.default_rng(SEED).random(width) @ ranks + y
    rows = keys.argsort()[core.spread_rows(min(_ROWS, n_rows), n_rows)]
    ranks, y, terms = ranks[:, rows], y[rows] - y[rows].mean(), list(table.encoder.terms.values())
    waves = np.arange(1, _N_WAVES + 1)[:, None, None] * np.pi
    bases = [_orthonormal(np.concatenate(np.cos(waves * ranks[list(one)]))) for one in terms]
    lines, owners = ranks - 0.5, {j: k for k, one in enumerate(terms) for j in one}
    starts = np.cumsum([0, *map(len, bases)])
    features, basis = np.vstack(bases), np.empty((0, len(y)))
    chosen: list[int] = []
    while sum(len(terms[k]) for k in chosen) < most and len(chosen) < len(terms):
        residual = y - (basis @ y) @ basis
        residual /= np.linalg.norm(residual) + TINY
        sums = np.append(0, (len(y) - len(basis)) * (features @ residual) ** 2).cumsum()
        # Each term's chi-squared, less about the most that chance gives any of them.
        counts, chance = np.diff(starts), 2 * log(len(terms))
        gains = np.diff(sums[starts]) - counts - np.sqrt(counts * chance) - chance
        gains[chosen] = gains[counts == 0] = -np.inf
        *pair, product = _best_pair(lines, residual) if gains.max() < 0 else (0, 0, 0.0)
        if product > 4 * log(width) + 4:
            entering, added = [owners[j] for j in pair], lines[pair].prod(axis=0)[None]
        elif gains.max() > (0 if len(chosen) >= _FEWEST else -np.inf):
            entering = [int(gains.argmax())]
            added = bases[entering[0]][: max(len(terms[entering[0]]), len(y) // (4 * most))]
        else:
            break
        chosen += [k for k in dict.fromkeys(entering) if k not in chosen]
        added = _orthonormal(1e3 * (added - added @ basis.T @ basis))
        if not len(added) and len(entering) > 1:
            break
        basis = np.vstack([basis, added])
    kept = np.isin(np.arange(width), [j for k in chosen for j in terms[k]])
    return table._replace(X=table.X * kept)
