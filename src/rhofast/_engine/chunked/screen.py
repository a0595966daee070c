"""The screen of a chunked table.

A sample can miss a gross error altogether, so the gaps are sought in histograms of all the rows:
of their misfits, of y, and of each column. The usual screen then judges the sample together with a
few rows of each detached band, and a band goes or stays whole, as most of those rows do.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from rhofast._data.chunks import Chunks
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.chunked.sampling import fetch, joined
from rhofast._engine.gaps import Gap
from rhofast._split import Split, each, summed

Sizes = Callable[[Floats], list[Floats]]  # of some rows: signed sizes for each way to be far
Band = tuple[int, float, float]  # one of the ways, and a range of them

_JUDGED = 9  # rows of each band that the screen sees, if it has so many


def remote_direction(sample: core.Rows) -> Floats:
    """Return weights for the working columns, the level first, along which a cluster may hide."""
    part, width = sample.sample(tuning.PILOT_ROWS), len(sample.data)
    if not 1 < width < part.n_rows / 5:
        return np.zeros(width + 1)
    direction, middle, _ = core.lopsided_direction(part)
    return np.append(-middle, direction)


def sizes_of(rows: core.Rows, direction: Floats, *others: Floats) -> list[Floats]:
    """Return some vectors, the working columns, and the rows' places along a direction."""
    return [*others, *rows.data, direction[0] + direction[1:] @ rows.data]


def misfit_sizes(misfits: Floats, floor: float, heap: Flags | None) -> Floats:
    """Return sizes whose gaps are those of `Gap.detached_misfits`. Zeros do not count."""
    sizes = np.maximum(np.abs(misfits), floor)
    return sizes if heap is None else sizes * ~heap


def _histograms(sizes: Sizes, values: Floats) -> Indices:
    return np.array([core.tally_sizes(one) for one in sizes(values)])


def _members(sizes: Sizes, bands: list[Band], values: Floats) -> Flags:
    signed = sizes(values)
    table = {j: np.abs(signed[j]) for j, _, _ in bands}
    return np.array([(table[j] >= inner) & (table[j] < outer) for j, inner, outer in bands])


def _in_any(sizes: Sizes, bands: list[Band], values: Floats) -> Flags:
    return _members(sizes, bands, values).any(axis=0) if bands else np.zeros(len(values), bool)


def gross_rows(
    chunks: Chunks, values: Split, sizes: Sizes, screen: Callable[[Floats], Flags] | None
) -> Any:
    """Return split flags of the gross errors among some `values`. `screen` finds them in memory."""
    bands, rule = list[Band](), Gap.usual().uncrowded().rule
    for j, histogram in enumerate(summed(_histograms, sizes, values) if screen else ()):
        cuts = core.find_cuts(histogram, rule)
        bands += [(j, inner, outer) for outer, inner in zip([inf, *cuts], cuts, strict=False)]
    if bands and screen:
        sample = values.on_sample
        counts = _members(sizes, bands, sample).sum(axis=1)
        if scarce := [band for band, count in zip(bands, counts, strict=True) if count < _JUDGED]:
            sample = joined(
                chunks, sample, fetch(chunks, partial(_members, sizes, scarce), _JUDGED)
            )
        gross, members = screen(sample), _members(sizes, bands, sample)
        bands = [
            band
            for band, own in zip(bands, members, strict=True)
            if 2 * gross[own].sum() > own.sum()
        ]
    return each(_in_any, sizes, bands, values)
