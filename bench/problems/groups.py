"""Tables whose rows come in groups."""

import numpy as np
import pandas as pd


def clustered(rng, n_groups):
    """Return unequal groups, with a treatment and a factor by group, and a column by row."""
    groups = np.repeat(np.arange(n_groups), rng.integers(3, 20, n_groups))
    frame = pd.DataFrame({
        "treated": rng.permutation(np.arange(n_groups) % 2)[groups],
        "region": rng.permutation(np.resize(list("abc"), n_groups))[groups],
        "x": rng.normal(size=len(groups)) + rng.normal(size=n_groups)[groups],
    })  # fmt: skip
    return frame, groups, rng.normal(size=n_groups)[groups]
