"""Select among the proposed partitions by the ρ-criterion."""

from collections.abc import Sequence

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.partitions import Partition, Proposer
from rhofast._densities.sample import find_lattice, sort_values
from rhofast._rho.minimax import PrunedSearch
from rhofast._rho.statistic import Net, affinities


def choose_bins(
    values: Floats, counts: Floats | None, resolution: float | None, limits: Sequence[float] = ()
) -> tuple[Floats, Floats]:
    """Return the total weight in each bin, and the edges."""
    unit = 1.0
    if counts is not None and (counts != np.rint(counts)).any():  # not counts: use Kish's size
        relative = counts / counts.max()
        unit = counts.max() * (relative @ relative) / relative.sum()
    sample = sort_values(values, None if counts is None else counts / unit)
    step = find_lattice(sample) if resolution is None else resolution
    if sample.spread:
        with np.errstate(over="ignore", under="ignore"):
            proposer = Proposer(sample, step, limits, resolution is None)
            edges = proposer.trimmed(_select(proposer, list(proposer.proposals())))
        totals = np.diff(proposer.below(edges))
    else:
        low, high = limits or (sample.x[0] - step / 2, sample.x[0] + step / 2)
        half = max(0.5, abs(low) * 1e-15) * (low == high)  # NumPy's width for a constant
        edges, totals = np.array([low - half, high + half]), np.array([sample.total])
    return totals * unit, edges


def _select(proposer: Proposer, partitions: list[Partition]) -> Floats:
    """All are constant on the cells of their common refinement, so the affinities are exact."""
    cells = np.unique(np.concatenate([one.edges for one in partitions]))
    total, widths = proposer.sample.total, np.diff(cells)
    masses = np.empty((len(partitions), len(widths)))
    for row, (edges, _) in zip(masses, partitions, strict=True):
        own = edges.searchsorted(cells[:-1], "right") - 1
        row[:] = np.diff(proposer.below(edges))[own] / total * (widths / np.diff(edges)[own])
    with np.errstate(divide="ignore"):
        logs = np.log(masses)
    net = Net(logs, False, affinities(masses, total), np.diff(proposer.below(cells)))
    search = PrunedSearch(net, np.array([one.cost / 4 for one in partitions]), 0.0)
    return partitions[search.run(search.knockout() or 0)[0]].edges
