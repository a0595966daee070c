"""`histogram`: select among the proposed partitions by the ρ-criterion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rhofast._distributions.partitions import Partition, Proposer
from rhofast._distributions.sample import find_lattice, read_resolution, sort_values
from rhofast._nets import affinity, select
from rhofast._validation import (
    ANY_SHAPE,
    Floats,
    finite_array,
    real_array,
    require_choice,
    require_finite,
    weight_array,
)


def histogram(
    x: Any,
    bins: str = "auto",
    range: tuple[float, float] | None = None,
    density: bool = True,
    weights: Any = None,
    *,
    resolution: float | None = None,
) -> tuple[Floats, Floats]:
    """Return a histogram's density and edges, with bins chosen from the data.

    On a fixed partition the ordinary histogram is the ρ-estimator (proposition 23 of Baraud,
    Birgé and Sart). Regular and irregular partitions compete by their equation (76). The bins
    may differ in width, and a far value gets one of its own.

    Parameters
    ----------
    x : array_like
        The sample, which is flattened.
    bins : "auto"
        Only there so that a call written for `numpy.histogram` works.
    range : (float, float), optional
        The outer edges. Values beyond them are left out.
    density : bool
        False returns the counts instead.
    weights : array_like, optional
        Whole numbers are counts. Any others are relative.
    resolution : float, optional
        The step to which x was rounded, or 0 for none. By default it is detected.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> x = np.random.default_rng(1).uniform(2, 4, 1000)
    >>> [part.round(2).tolist() for part in rhofast.histogram(x)]
    [[0.5], [2.0, 4.0]]
    """
    require_choice(bins, "bins", ("auto",))
    values, counts, limits = _read(x, weights, range)
    unit = 1.0
    if counts is not None and (counts != np.rint(counts)).any():  # not counts: use Kish's size
        relative = counts / counts.max()
        unit = counts.max() * (relative @ relative) / relative.sum()
    sample = sort_values(values, None if counts is None else counts / unit)
    step = find_lattice(sample) if resolution is None else read_resolution(resolution)
    if sample.spread:
        with np.errstate(over="ignore", under="ignore"):
            proposer = Proposer(sample, step, limits, resolution is None)
            edges = proposer.trimmed(_select(proposer, list(proposer.proposals())))
        totals = np.diff(proposer.below(edges))
    else:
        low, high = limits or (sample.x[0] - step / 2, sample.x[0] + step / 2)
        half = max(0.5, abs(low) * 1e-15) * (low == high)  # NumPy's width for a constant
        edges, totals = np.array([low - half, high + half]), np.array([sample.total])
    if density:
        return totals / sample.total / np.diff(edges), edges
    return totals.astype(np.intp) if weights is None else totals * unit, edges


def _read(x: Any, weights: Any, range: Any) -> tuple[Floats, Floats | None, Sequence[float]]:
    values = real_array(x, "x", ANY_SHAPE).ravel()
    counts = None
    if weights is not None:
        flat = real_array(weights, "weights", ANY_SHAPE).ravel()
        counts = weight_array(flat, "weights", len(values), "observation")
    limits = [] if range is None else finite_array(range, "range", (2,), "end").tolist()
    if limits:
        if not limits[0] < limits[1]:
            raise ValueError(f"range is {range!r}; pass (low, high) with low < high.")
        kept = ~((values < limits[0]) | (values > limits[1]))
        values, counts = values[kept], None if counts is None else counts[kept]
    require_finite(values, "x")
    if not len(values) or (counts is not None and not counts.any()):
        raise ValueError(f"x is empty{' within range' * bool(limits)}; pass some observations.")
    return values, counts, limits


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
    chosen = select(
        logs,
        penalty=[one.cost / 4 for one in partitions],
        affinity=affinity(masses, n_samples=total),
        weights=np.diff(proposer.below(cells)),
    )
    return partitions[chosen.index].edges
