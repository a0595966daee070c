"""The pair that `histogram` returns."""

from typing import Self

from rhofast._data.validation import Floats


class Histogram(tuple[Floats, Floats]):
    """The heights and the edges, which unpack as those of `numpy.histogram` do.

    Attributes
    ----------
    atoms : dict
        Each value that has a mass of its own, with that mass as a share of the whole.
    """

    atoms: dict[float, float]

    def __new__(cls, pair: tuple[Floats, Floats], atoms: dict[float, float] | None = None) -> Self:
        self = super().__new__(cls, pair)
        self.atoms = atoms or {}
        return self
