"""The result of `smooth`."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure
lazy from scipy import ndimage

from rhofast._data.validation import Flags, Floats, real_array, require_finite
from rhofast._results.smoothing_plot import ArrayPicture, draw
from rhofast._results.text import Text, aligned_table

_MARGIN = 8  # cells of padding, so that the spline's boundary condition does not reach the array
_ADVICE = {
    "spikes": 'Some cells stand out alone. If they are not signal, pass contamination="auto".',
    "correlation": 'The finest detail is correlated. If it is noise, pass noise="correlated".',
}


@dataclass(frozen=True, eq=False)
class Smoothing:
    """A smoothed array, and the structure that was found in it.

    Attributes
    ----------
    estimate : ndarray
        The signal on every cell, missing ones included.
    structure : str
        The chosen structure. It is an estimate, not a test.
    directions : ndarray, shape (indices, ndim)
        Unit rows, in axis order and in the units of `spacing`.
    partition : tuple of tuple of int
        The rows of `directions` that each component depends on.
    bandwidths : ndarray, shape (indices,)
        For each direction, h such that a wave of length 2πh is halved.
    scale : float
        The deviation of the noise, given or estimated.
    components : tuple of ndarray
        Each block's function on every cell. With the estimate's mean they sum to the estimate.
    spacing, data : ndarray
        The input, as float64.
    local_share : float
        The weight, from 0 to 1, of the fits that adapt to each place. The rest is on the best
        global fit, which `directions`, `partition` and `bandwidths` describe.
    freedom : ndarray or None
        If the structure is "local", the degrees of freedom spent on each cell: near 0 where many
        cells are averaged, and near 1 where the data are kept as they are.
    noise_model : str
        "white", "counts", "growing", "heavy-tailed", "uneven" or "correlated".
    outliers : ndarray of bool or None
        With `contamination="auto"`, the cells that were taken for spikes.
    signs_of : tuple of str
        "spikes" and "correlation", if the data show them and they were not treated.
    """

    estimate: Floats = field(repr=False)
    structure: str
    directions: Floats
    partition: tuple[tuple[int, ...], ...]
    bandwidths: Floats
    scale: float
    components: tuple[Floats, ...] = field(repr=False)
    spacing: Floats = field(repr=False)
    data: Floats = field(repr=False)
    local_share: float = 0.0
    freedom: Floats | None = field(default=None, repr=False)
    noise_model: str = "white"
    outliers: Flags | None = field(default=None, repr=False)
    signs_of: tuple[str, ...] = ()

    @property
    def noise(self) -> float:
        """Another name for `scale`."""
        return self.scale

    @cached_property
    def _spline(self) -> Floats:
        padded = np.pad(self.estimate, _MARGIN, "reflect", reflect_type="odd")
        return ndimage.spline_filter(padded, mode="nearest")

    def predict(self, points: ArrayLike) -> Floats:
        """Interpolate the estimate at rows of coordinates, with cell i at i * spacing.

        A point outside the array gets the value at the nearest point of it.
        """
        ndim = self.estimate.ndim
        rows = real_array(points, "points", (1, 2))
        rows = rows.reshape(-1, 1) if rows.ndim == ndim == 1 else np.atleast_2d(rows)
        if rows.shape[1] != ndim:
            raise ValueError(f"points has shape {np.shape(points)}; pass (rows, {ndim}).")
        require_finite(rows, "points")
        cells = rows.clip(0, (np.array(self.estimate.shape) - 1) * self.spacing) / self.spacing
        return ndimage.map_coordinates(self._spline, cells.T + _MARGIN, prefilter=False)

    def summary(self) -> str:
        """Return the structure, the noise, and a table of the directions."""
        missing = np.count_nonzero(np.isnan(self.data))
        lines = [
            f"Smoothing of {' x '.join(map(str, self.data.shape))} cells"
            + (f" ({missing} missing)" if missing else ""),
            "",
            f"Structure: {self.structure}"
            + f" ({self.local_share:.0%} of the weight is on local fits)" * (self.local_share > 0),
            f"Noise:     {self.scale:.4g}"
            + f" ({self.noise_model})" * (self.noise_model != "white"),
        ]
        if self.outliers is not None:
            lines.append(f"Outliers:  {np.count_nonzero(self.outliers)}")
        lines += [_ADVICE[sign] for sign in self.signs_of]
        table = [
            ["component", "direction", "global bandwidth" if self.local_share else "bandwidth"]
        ]
        for number, block in enumerate(self.partition, 1):
            for row in block:
                direction = ", ".join(f"{value:6.3f}" for value in self.directions[row])
                table.append([str(number), f"({direction})", f"{self.bandwidths[row]:.3g}"])
        return Text("\n".join(lines + ["", aligned_table(table, (0, 1))] * bool(self.partition)))

    def plot(self) -> Figure:
        """Draw the data, the estimate, and its components or where it smooths more and less.

        Needs the `plot` extra.
        """
        return draw(ArrayPicture(
            self.data, self.estimate, self.spacing, self.structure, self.directions,
            self.partition, self.components, self.freedom,
        ))  # fmt: skip
