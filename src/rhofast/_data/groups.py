"""Read the labels of the rows that belong together."""

from typing import Any

import numpy as np

from rhofast._data.cells import read_cells
from rhofast._data.frames import computed, is_frame
from rhofast._data.rows import NAN_REMEDY, named_column, require_aligned
from rhofast._data.validation import Floats, Indices, refuse


def read_groups(groups: Any, frame: Any, n_rows: int, omit: bool) -> Floats:
    """Return a code for each row's label, or NaN. `groups` may name a column of the `frame`."""
    labels = computed(named_column(groups, "groups", frame))
    require_aligned(data=frame, groups=labels)
    if is_frame(labels) or np.ndim(labels) != 1 or len(labels) != n_rows:
        raise ValueError(
            f"groups has shape {np.shape(labels)}; pass one label for each of {n_rows} rows."
        )
    codes = read_cells(labels, "groups").values
    if not omit:
        refuse(np.isnan(codes), "groups", "missing", NAN_REMEDY)
    return codes


def numbered(codes: Floats | Indices) -> Indices:
    """Number the groups of the fitted rows from 0."""
    labels, numbers = np.unique(codes, return_inverse=True)
    if len(labels) < 2:
        raise ValueError(
            "groups has a single group, which cannot show how groups vary; pass at least two, "
            "or leave groups out."
        )
    return numbers
