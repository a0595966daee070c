"""Checks and units that `select_kernel` and `smooth` share."""

from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import Floats, real_array, refuse, require_between, require_choice
from rhofast._smoothers.noise.level import estimate_noise


class Standardised(NamedTuple):
    """y = centre + unit * values, with values in [-1, 1]. `noise` is in the same units."""

    values: Floats
    centre: float
    unit: float
    noise: float


def read_array(y: Any, max_ndim: int) -> Floats:
    values = real_array(y, "y", range(1, max_ndim + 1))
    refuse(np.isinf(values), "y", "infinite", "replace them")
    if np.count_nonzero(~np.isnan(values)) < 3:
        raise ValueError(
            f"y has shape {values.shape} and under 3 values that are not NaN; pass more."
        )
    return values


def read_norm(p: float) -> float:
    return require_between(p, "p", 1, np.inf, "a number from 1 to infinity")


def read_structures(structure: Any, known: tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(structure, str) and structure == "auto":
        return known
    listed = structure if isinstance(structure, (list, tuple, set)) and structure else [structure]
    spelled = {name.replace("-", " "): name for name in known}
    names: list[Any] = [
        spelled.get(str(one).replace("-", " ").replace("_", " "), one) for one in listed
    ]
    for name in names:
        require_choice(name, "structure", known)
    return tuple(dict.fromkeys(names))


def standardise(y: Floats, noise: float | None) -> Standardised:
    low, high = float(np.nanmin(y)), float(np.nanmax(y))
    centre, unit = low / 2 + high / 2, high / 2 - low / 2 or 1.0
    values = np.subtract(y, centre, order="C")
    values /= unit
    if noise is None:
        return Standardised(values, centre, unit, estimate_noise(values))
    noise = require_between(noise, "noise", 0, 1e308, "the noise's deviation, zero or more")
    return Standardised(values, centre, unit, min(noise / unit, 1e12))
