"""A histogram of a censored sample: the measured rows set the edges, and all rows the heights."""

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.histogram import Bins, choose_bins, effective_counts, tied
from rhofast._densities.partitions import Ends
from rhofast._densities.product_limit import product_limit


def censored_bins(
    low: Floats,
    high: Floats,
    weights: Floats,
    resolution: float | None,
    window: Ends,
    truncation: Ends,
) -> tuple[Bins, float]:
    """Return the bins, and the weight that censoring leaves somewhere beyond them.

    Each row lies in (low, high), or at low = high. Weight outside the `window` is left out.
    """
    counts, unit = effective_counts(weights)
    ends = np.array([low, high])
    finite = np.isfinite(ends)
    distinct, places = np.unique(ends[finite], return_inverse=True)
    ends[finite] = tied(distinct, len(low))[places]
    (low, high), measured = ends, finite.all(axis=0)
    values = low[measured] / 2 + high[measured] / 2
    inside = (window[0] <= values) & (values <= window[1])
    if not inside.any():
        raise ValueError(
            "every value of x is censored or out of range, so no bin has a height; "
            "pass some measured values, or fit a family with rhofast.fit."
        )
    points = np.unique(values)
    masses = product_limit(points, low, high, counts) * unit
    tails, masses = masses[[0, -1]], masses[1:-1]
    masses *= (window[0] <= points) & (points <= window[1])

    # The law is known out to the furthest censored value, past which a tail may remain.
    reach = np.array([min(high.min(), points[0]), max(low.max(), points[-1])])
    limits = np.array([max(window[0], truncation[0]), min(window[1], truncation[1])])
    tails[[reach[0] <= window[0], reach[1] >= window[1]]] = 0
    free = np.where(tails > 0, [-np.inf, np.inf], limits)
    chosen = choose_bins(
        values[inside], weights[measured][inside], resolution, tuple(free), tuple(reach)
    )
    edges = chosen.edges.clip(*limits)
    totals = np.bincount(edges[1:-1].searchsorted(points, "right"), masses, len(edges) - 1)
    for end in (0, -1):  # truncation bounds a tail, which then has a bin
        if tails[end] > 0 and np.isfinite(limits[end]) and limits[end] == truncation[end]:
            if edges[end] != limits[end]:
                edges = np.insert(edges, len(edges) if end else 0, limits[end])
                totals = np.insert(totals, len(totals) if end else 0, 0)
            totals[end] += tails[end]
            tails[end] = 0
    atoms = {atom: float(masses[np.abs(points - atom).argmin()]) for atom in chosen.atoms}
    return Bins(edges, totals, atoms), float(tails.sum())
