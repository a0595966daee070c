"""What the plots share. Matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Flags, Floats, Indices, import_extra

KEPT, FLAGGED, LINE = "#3b6ea5", "#c8402f", "#222222"
_ACROSS = 4
_MAX_POINTS = 5000
_FAR = 20  # interquartile ranges from the middle


def panels(count: int) -> tuple[Figure, list[Any]]:
    """Return a figure with some axes, in rows of at most _ACROSS."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    n_rows, n_columns = -(-count // _ACROSS), min(count, _ACROSS)
    figure = pyplot.figure(
        figsize=(max(4.3 * n_columns + 0.2, 7), 3.9 * n_rows), layout="constrained"
    )
    return figure, [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(count)]


def thinned(flags: Flags) -> Indices:
    """Return the rows to draw: an even sample, and the flagged ones."""
    even = np.linspace(0, len(flags) - 1, _MAX_POINTS).astype(np.intp)
    return np.union1d(even, np.flatnonzero(flags)[:_MAX_POINTS])


def scatter(
    axis: Any, x: Floats, y: Floats, flags: Flags, tight: bool = False
) -> tuple[Floats, Floats]:
    """Draw the rows, and return where. If `tight`, only the unflagged ones set the scale of y."""
    across, up = pinned(x), _at_edge(y, ~flags) if tight and not flags.all() else pinned(y)
    far, size = (across != x) | (up != y), 22 if len(x) < 500 else 6
    style = {"s": size, "color": KEPT, "alpha": 0.7, "linewidths": 0}
    axis.scatter(across[~flags & ~far], up[~flags & ~far], **style)
    if (flags & ~far).any():
        style = {"s": size + 10, "color": FLAGGED, "marker": "x", "label": "flagged"}
        axis.scatter(across[flags & ~far], up[flags & ~far], **style)
    if far.any():
        colours = np.where(flags[far], FLAGGED, KEPT)
        axis.scatter(across[far], up[far], s=size + 10, c=colours, marker="D", label="off scale")
    return across, up


def pinned(values: Floats) -> Floats:
    """Move values that would flatten the bulk to the edge of the panel."""
    low, high = np.quantile(values, [0.25, 0.75])
    near = np.abs(values - (low + high) / 2) <= _FAR * (high - low)
    if near.all() or high == low:
        return values.clip(-1e300, 1e300)
    return _at_edge(values, near)


def _at_edge(values: Floats, near: Flags) -> Floats:
    margin = 0.08 * np.ptp(values[near])
    return values.clip(values[near].min() - margin, values[near].max() + margin)
