"""`histogram`: check the arguments, and choose the bins."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rhofast._data.validation import (
    ANY_SHAPE,
    Floats,
    finite_array,
    real_array,
    require_choice,
    require_finite,
    weight_array,
)
from rhofast._densities.histogram import choose_bins
from rhofast._densities.sample import read_resolution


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
    step = None if resolution is None else read_resolution(resolution)
    totals, edges = choose_bins(values, counts, step, limits)
    if density:
        return totals / totals.sum() / np.diff(edges), edges
    return totals.astype(np.intp) if weights is None else totals, edges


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
