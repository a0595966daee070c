"""Learn the spectrum of correlated noise, as its deviation in each cosine coefficient."""

from math import prod

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import Floats
from rhofast._smoothers.noise.tiles import transform, windows
from rhofast.families._reference import GAUSSIAN_MAD

# By dimension, the side of the longest window read. Slower waves are taken for signal.
_LONGEST = {1: 32, 2: 16, 3: 8}
_CALM = 0.4  # the share of the windows that is read
_COLOURED = 2.0  # the power of middle over high frequencies from which the summary warns


class NoiseSpectrum:
    """Called with a window's shape, returns the deviation of each of its coefficients."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        self._longest = [max(min(_LONGEST[values.ndim], n // 4), 2) for n in values.shape]
        self._read: dict[tuple[int, ...], Floats] = {}

    def __call__(self, shape: tuple[int, ...]) -> Floats:
        sides = tuple(map(min, shape, self._longest, strict=True))
        if sides not in self._read:
            self._read[sides] = _deviations(self._values, sides)
        stretches = [
            np.array(
                [np.interp(np.arange(new) * old / new, range(old), row) for row in np.eye(old)]
            )
            for old, new in zip(sides, shape, strict=True)
        ]
        return transform(self._read[sides], stretches)

    @property
    def deviations(self) -> Floats:
        """Those of the longest window. Their root mean square is the deviation of a cell."""
        return self(tuple(self._longest))


def _deviations(values: Floats, sides: tuple[int, ...]) -> Floats:
    """Return each coefficient's robust deviation, over the windows that have the least signal."""
    bases = [fft.dct(np.eye(side), norm="ortho") for side in sides]
    cells = windows(values, sides, tuple(max(side // 2, 1) for side in sides))
    sizes = np.abs(transform(cells, bases)).reshape(-1, prod(sides))
    sizes = sizes[sizes[:, 1:].max(axis=1, initial=0) > 1e-12]  # neither flat nor with a gap
    if not len(sizes):
        return np.zeros(sides)
    rough = np.maximum(np.median(sizes, axis=0) / GAUSSIAN_MAD, 1e-12)
    # The signal lies in the low frequencies. Each is measured in the windows where the other low
    # frequencies are weakest; choosing windows by its own power would bias it down.
    powers = (sizes / rough) ** 2
    ranks = np.indices(sides).sum(axis=0).ravel()
    slow = (ranks > 0) & (ranks <= max(max(sides) // 3, 2))
    others = powers[:, slow].sum(axis=1, keepdims=True) - powers * slow
    count = min(max(int(_CALM * len(sizes)), 30), len(sizes))
    calm = np.take_along_axis(powers, np.argpartition(others, count - 1, axis=0)[:count], 0)
    deviations = rough * np.sqrt(np.minimum(calm, 9).mean(axis=0))
    deviations[0] = deviations[ranks == 1].max()  # a window's mean is mostly signal
    return deviations.reshape(sides)


def is_coloured(values: Floats) -> bool:
    """Return whether even the calmest places have more power at middle frequencies than at high."""
    side = 16 if values.ndim == 1 else 8
    if min(values.shape) < 2 * side or values.size < 256:
        return False
    corner = values[tuple(slice(round(2 ** (14 / values.ndim))) for _ in values.shape)]
    powers = _deviations(corner, (side,) * values.ndim) ** 2
    frequencies = np.indices(powers.shape).max(axis=0) / side
    middle, high = powers[(frequencies >= 0.25) & (frequencies < 0.5)], powers[frequencies >= 0.75]
    return bool(middle.mean() > _COLOURED * high.mean())
