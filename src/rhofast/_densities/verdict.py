"""Whether a fit describes its sample: Kolmogorov's distance, and a tail taken for outliers."""

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._densities import tuning
from rhofast._densities.law import RecordedLaw
from rhofast._densities.nodes import Nodes


def fitted_cdf(law: RecordedLaw, nodes: Nodes, x: Floats) -> Floats:
    """Return the family's distribution function, given that a value is in no heap's cell."""
    holes = law.family_cdf(nodes.holes)
    below = law.family_cdf(x)
    left_out = (below[..., None].clip(*holes.T) - holes[:, 0]).sum(axis=-1)
    return (below - left_out) / (1 - np.diff(holes).sum())


def fitted_ppf(law: RecordedLaw, nodes: Nodes, levels: Floats) -> Floats:
    """Invert `fitted_cdf`."""
    holes = law.family_cdf(nodes.holes)
    levels = levels * (1 - np.diff(holes).sum())
    for start, stop in holes:
        levels = np.where(levels > start, levels + stop - start, levels)
    return law.family_ppf(levels)


def kolmogorov_distance(law: RecordedLaw, nodes: Nodes, weights: Floats) -> float:
    if nodes.intervals is None:
        picked = np.unique(np.linspace(0, len(nodes.x) - 1, 1000).astype(int))
        ranks = (weights.cumsum() - weights / 2)[picked] / weights.sum()
        return float(np.abs(fitted_cdf(law, nodes, nodes.x[picked]) - ranks).max())
    # Each interval's weight is spread over it as the fit would.
    levels = np.linspace(0, 1, 201)[1:-1]
    low, high = fitted_cdf(law, nodes, np.array(nodes.intervals))
    below = [weights @ ((p - low) / (high - low + 1e-12)).clip(0, 1) for p in levels]
    return float(np.abs(np.array(below) / weights.sum() - levels).max())


def flags_a_tail(law: RecordedLaw, nodes: Nodes, flagged: Flags) -> bool:
    """Return whether the flagged values carry on from the sound ones, as gross errors do not."""
    fewest, share, reach = tuning.TAIL
    if nodes.weights @ flagged < fewest or flagged.all():
        return False
    near = 0.0
    for sign in (-1, 1):
        distances = sign * (nodes.x - nodes.centre)
        last = distances[~flagged].max()
        # In a heavy tail, the last sound value may by chance be far past the family's usual end.
        usual = sign * (
            law.family_ppf(np.array(0.5 + sign * (0.5 - 0.01 / nodes.total))) - nodes.centre
        )
        close = (distances > last) & (distances < reach * np.minimum(last, usual))
        if close.any():
            first, final = distances[close].min(), distances[close].max()
            detached = first - last > 2 * (final - first)
            near += nodes.weights @ close * (not detached)
    return bool(near >= max(fewest, share * (nodes.weights @ flagged)))
