"""Bring a sample of a chunked table to the client: the one that a fit in memory would draw.

That sample is spread evenly over the rows' canonical order, which is that of a key made of their
values. So only the keys are sorted across the workers, a range of them in each task.
"""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from rhofast._data.chunks import Chunks
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import make_design, symmetric_inverse
from rhofast._split import merged, task

_KEYS_AT_ONCE = 2**23  # in one task
_PIVOTS = 64  # keys from each chunk, by which the ranges are made about even

Keys = Callable[[Floats], Floats]
Tally = tuple[Floats, Indices]  # different keys in rising order, and how many rows have each


def _keys(values: Floats, width: int, weighted: bool, limits: Floats) -> Floats:
    y, *extras = np.ascontiguousarray(values[:, width:].T)
    limits = limits.copy()
    if weighted:
        extras[-1], limits[:, -1] = np.sqrt(extras[-1]), np.sqrt(limits[:, -1])
    varied = np.flatnonzero((limits[0] < limits[1]) | (np.arange(limits.shape[1]) <= width))
    extras = [extras[j - width - 1] for j in varied[width + 1 :]]
    lows, highs, means = np.ascontiguousarray(limits[:, varied])
    return core.row_keys(values[:, :width], y, lows, highs, means, tuple(extras))


def keys_for(chunks: Chunks) -> Keys:
    """Return the function that gives rows their keys in the order of the whole table."""
    limits = np.array([chunks.lows, chunks.highs, chunks.means])
    weighted = "weights" in chunks.layout.extras
    return partial(_keys, width=chunks.layout.width, weighted=weighted, limits=limits)


def _tally(keys: Keys, values: Floats) -> Tally:
    return np.unique(keys(values), return_counts=True)


def _within(tally: Tally, low: float, high: float) -> Tally:
    span = slice(*tally[0].searchsorted([low, high]))
    return tally[0][span], tally[1][span]


def _count(*tallies: Tally) -> int:
    return sum(int(counts.sum()) for _, counts in tallies)


def _at_ranks(ranks: Indices, earlier: list[int], *tallies: Tally) -> Floats:
    """Return the keys at those ranks that fall in a range, given the rows in `earlier` ranges."""
    keys, counts = map(np.concatenate, zip(*tallies, strict=True))
    order, ranks = keys.argsort(kind="stable"), ranks - sum(earlier)
    ranks = ranks[(ranks >= 0) & (ranks < counts.sum())]
    return keys[order[counts[order].cumsum().searchsorted(ranks, "right")]]


def _stack(*arrays: Floats) -> Floats:
    return np.concatenate(arrays)


def _some_keys(tally: Tally) -> Floats:
    return tally[0][:: 1 + len(tally[0]) // _PIVOTS]


def _sampled_keys(chunks: Chunks, keys: Keys) -> Floats:
    n_rows = sum(chunks.usable)
    tallies, pivots = [task(_tally, keys, part) for part in chunks.values], []
    if (n_ranges := ceil(n_rows / _KEYS_AT_ONCE)) > 1:
        some = merged([task(_some_keys, one) for one in tallies], _stack)
        pivots = np.quantile(some, np.arange(1, n_ranges) / n_ranges).tolist()
    ranks, counts, found = core.spread_rows(min(core.SAMPLE_ROWS, n_rows), n_rows), list[Any](), []
    for low, high in zip([-np.inf, *pivots], [*pivots, np.inf], strict=True):
        own = [task(_within, one, low, high) for one in tallies]
        found.append(task(_at_ranks, ranks, counts.copy(), *own))
        counts.append(task(_count, *own))
    return merged(found, _stack)


def _rows_with(wanted: Floats, keys: Keys, *values: Floats) -> Floats:
    """Return one row for each of some rising keys that any row has, in their order."""
    rows = np.concatenate(values) if len(values) > 1 else values[0]
    own, firsts = np.unique(keys(rows), return_index=True)
    return rows[firsts[wanted[wanted.searchsorted(own).clip(max=len(wanted) - 1)] == own]]


def _highest(
    scores: Callable[[Floats], Floats | Flags], keys: Keys, most: int, *values: Floats
) -> Floats:
    rows = np.concatenate(values) if len(values) > 1 else values[0]
    if not len(rows):
        return rows
    table, picked = scores(rows), np.zeros(len(rows), bool)
    # The low digits of a key are as good as random, and do not depend on the chunks.
    luck = keys(rows) * 2**24 % 1
    for own in table:
        some = np.flatnonzero(own > 0)
        picked[some[np.lexsort((luck[some], -own[some].astype(np.float32)))[:most]]] = True
    return rows[picked]


def fetch(chunks: Chunks, scores: Callable[[Floats], Floats | Flags], most: int) -> Floats:
    """Return, for each of the scores that a function gives, the rows where it is most positive."""
    select = partial(_highest, scores, keys_for(chunks), most)
    return merged([task(select, part) for part in chunks.values], select)


def joined(chunks: Chunks, sample: Floats, more: Floats) -> Floats:
    """Add to a sample the rows that it lacks, in canonical order."""
    keys = keys_for(chunks)
    rows = (
        np.concatenate([sample, more[~np.isin(keys(more), keys(sample))]]) if len(more) else sample
    )
    return rows[keys(rows).argsort(kind="stable")]


def _weakness(columns: Floats) -> tuple[int, float]:
    """Return how many columns a sample cannot tell apart, and how few rows its rarest level has."""
    design, _ = make_design(columns, columns[:, 0], True, None)
    return int(design.aliased.sum()), max(tuning.ROWS_EACH - design.support, 0)


def _leverages(
    varied: Flags, centres: Floats, spans: Floats, inverse: Floats, rows: Floats
) -> Floats:
    z = (rows[:, varied] / 2 - centres / 2) / spans
    return (z @ inverse * z).sum(axis=1)[None]


def _with_rare_rows(chunks: Chunks, sample: Floats) -> Floats:
    """Add the rows that are least like the sample, while that gives it a level that it lacked."""
    varied = chunks.lows < chunks.highs
    spans = chunks.highs[varied] / 2 - chunks.lows[varied] / 2
    weakness = _weakness(sample[:, varied]) if varied.any() else (0, 0.0)
    while any(weakness):
        centres = (sample[:, varied] / len(sample)).sum(axis=0)
        z = (sample[:, varied] / 2 - centres / 2) / spans
        inverse = symmetric_inverse(z.T @ z + 1e-6 * np.eye(len(spans)))
        leverages = partial(_leverages, varied, centres, spans, inverse)
        larger = joined(chunks, sample, fetch(chunks, leverages, tuning.ROWS_EACH * len(spans)))
        if (left := _weakness(larger[:, varied])) >= weakness:
            break
        sample, weakness = larger, left
    return sample


def draw_sample(chunks: Chunks) -> Floats:
    """Return the values of the sample's rows, in canonical order."""
    keys = keys_for(chunks)
    wanted, repeats = np.unique(_sampled_keys(chunks, keys), return_counts=True)
    select = partial(_rows_with, wanted, keys)
    rows = merged([task(select, part) for part in chunks.values], select)
    if len(rows) < len(wanted):
        raise ValueError(
            "the chunks have other values each time that they are computed; call persist() first."
        )
    return _with_rare_rows(chunks, rows.repeat(repeats, axis=0))
