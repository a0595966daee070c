"""Find the cells that stand far from all those around them, and fill them in."""

import numpy as np
lazy from scipy import ndimage

from rhofast._data.validation import Flags, Floats
from rhofast._smoothers.local.windows import first_pass
from rhofast._smoothers.noise.neighbours import survey

_SUSPECT = 2.5  # deviations from the neighbours' median
_GUILTY = 3.8  # deviations from a fit without the suspects: 1 in 7,000 Gaussian cells
# By dimension, how much of the neighbours' range a cell may stand out by. The top of a true peak,
# or a cell of a thin line, stands out by about all of it.
_ALLOWANCE = {1: 1.2, 2: 1.0, 3: 1.0}
_GROSS = 3.0  # ranges of the neighbours, which for Gaussian noise makes about 4 deviations
_CLUMPED = 30.0  # deviations; a spike this far out does harm even if few are missed
_REFITS = 2


def without_gaps(values: Floats) -> Floats:
    """Return the values with each missing cell copied from the nearest known one."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def without_gross(values: Floats, deviation: float) -> Floats:
    """Replace the plainest spikes by a median, so that the rest of the noise can be read."""
    own, median, spread = survey(without_gaps(values))
    gross = np.abs(own - median) > np.maximum(_GROSS * spread, _GUILTY * deviation)
    return np.where(gross & ~np.isnan(values), median, values)


def remove_spikes(values: Floats) -> tuple[Floats, Flags]:
    """Return values, in units of the noise, with the spikes filled in; and where they were."""
    own, median, spread = survey(without_gaps(values))
    # Spikes that touch would widen each other's allowance, so measure it again without them.
    far = np.abs(own - median) > _CLUMPED + _ALLOWANCE[values.ndim] * spread / 2
    if values.ndim > 1 and far.any():  # along a line, cells that touch make a true peak
        _, median, spread = survey(np.where(far, median, own))
    allowance = (_ALLOWANCE[values.ndim] * spread) ** 2
    flags = (own - median) ** 2 > _SUSPECT**2 + allowance
    pilot = median
    for _ in range(_REFITS):
        pilot = first_pass(np.where(flags, pilot, own))
        flags = (own - pilot) ** 2 > _GUILTY**2 + allowance
    flags &= ~np.isnan(values)
    return np.where(flags, pilot, values), flags
