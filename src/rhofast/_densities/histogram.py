"""Choose a histogram's bins: set its ties and heaps apart, and select by the ρ-criterion."""

from math import ulp
from typing import NamedTuple

import numpy as np

from rhofast._data.ties import merge_near_ties, merge_on_lattice
from rhofast._data.validation import Floats, Indices
from rhofast._densities.atoms import find_heaps
from rhofast._densities.partitions import NO_LIMITS, Ends, Partition, Proposer, distinct
from rhofast._densities.sample import Sample, find_lattice, sort_values
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net, affinities

_FINEST = 4  # spacings of a double; a narrower sample has no room for edges


class Bins(NamedTuple):
    edges: Floats
    totals: Floats  # the weight in each bin
    atoms: dict[float, float]  # the weight at each value that has a mass of its own


def effective_counts(weights: Floats) -> tuple[Floats, float]:
    """Return weights as numbers of observations, and the weight of one observation.

    Whole numbers are counts already. Others are scaled to sum to Kish's effective size.
    """
    if (weights == np.rint(weights)).all():
        return weights, 1.0
    relative = weights / weights.max()  # exactly 1 if all are equal
    factor = relative.sum() / (relative @ relative)
    return relative * factor, float(weights.max() / factor)


def tied(values: Floats, rows: float) -> Floats:
    """Take the rising distinct values of so many rows, and make their near ties exact."""
    values = merge_near_ties(values)
    if rows < 1.1 * len(values):
        return values
    points, places = np.unique(values, return_inverse=True)
    return merge_on_lattice(points)[places]


def choose_bins(
    values: Floats,
    weights: Floats | None,
    resolution: float | None,
    limits: Ends = NO_LIMITS,
    reach: Ends | None = None,
) -> Bins:
    """Finite `limits` are outer edges. Otherwise the edges cover the values, and `reach`."""
    counts, unit = (None, 1.0) if weights is None else effective_counts(weights)
    raw = sample = sort_values(values, counts)
    merged = tied(raw.x, raw.total)
    if merged is not raw.x and (merged != raw.x).any():
        sample = sort_values(merged, np.array(raw.weights))
    step = find_lattice(sample) if resolution is None else resolution
    first, last = reach or (raw.x[0], raw.x[-1])
    if sample.x[-1] - sample.x[0] <= _FINEST * ulp(sample.centre):
        edges = _one_bin(first - step / 2, last + step / 2, limits)
        return Bins(edges, np.array([sample.total * unit]), {})
    places, usual = find_heaps(sample.weights, step > 0)
    if len(places) and counts is not weights:  # one heavy row is no heap
        rows = np.sort(values[np.asarray(counts) > 0])
        n_rows = rows.searchsorted(sample.x[places], "right") - rows.searchsorted(sample.x[places])
        places, usual = places[n_rows > 1], usual[n_rows > 1]
    atoms = dict(
        zip(sample.x[places].tolist(), (sample.weights[places] * unit).tolist(), strict=True)
    )
    with np.errstate(over="ignore", under="ignore"):
        rest = _levelled(sample, places, usual)
        proposer = Proposer(rest, step, limits, (first, last), resolution is None)
        edges = proposer.trimmed(_select(proposer, list(proposer.proposals())))
        for atom in atoms:
            edges = proposer.with_own_bin(edges, atom)
    bounds = sample.x.searchsorted(edges)
    starts, bounds[-1] = bounds[:-1], len(sample.x)  # the last bin holds its upper edge
    # Sums by bin, since a difference of running totals would lose the small weights.
    filled = starts < bounds[1:]
    totals = np.zeros(len(starts))
    totals[filled] = np.add.reduceat(sample.weights, starts[filled]) * unit
    return Bins(edges, totals, atoms)


def _one_bin(first: float, last: float, limits: Ends) -> Floats:
    half = max(0.5, abs(first) * 1e-15)  # NumPy's width for a constant
    half *= last - first <= _FINEST * np.spacing(abs(first))
    return np.where(np.isfinite(limits), limits, [first - half, last + half])


def _levelled(sample: Sample, places: Indices, usual: Floats) -> Sample:
    """Cut the heaps down to their neighbours, so that the bins suit the rest of the sample."""
    if not len(places):
        return sample
    counts = np.array(sample.weights)
    counts[places] = usual
    return sort_values(sample.x, counts)


def _select(proposer: Proposer, partitions: list[Partition]) -> Floats:
    """All are constant on the cells of their common refinement, so the affinities are exact."""
    edges = [one.edges for one in partitions]
    cells = distinct(np.concatenate(edges))
    masses = proposer.binner.masses(edges, cells)
    with np.errstate(divide="ignore"):
        logs = np.log(masses)
    net = Net(logs, False, affinities(masses, proposer.sample.total), proposer.counts(cells))
    return edges[criterion(net.matrix(), np.array([one.cost / 4 for one in partitions])).argmin()]
