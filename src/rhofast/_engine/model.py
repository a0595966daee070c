"""What the screen needs of a regression, be it linear, generalised or on a Jacobian."""

from typing import Protocol

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.objective import Fit


class Model(Protocol):
    @property
    def rows(self) -> core.Rows: ...

    @property
    def floor(self) -> float:
        """The misfit under which rounding hides all differences."""

    @property
    def heap(self) -> Flags | None:
        """Rows with one value of y that is a part of the law, such as a count's zeros."""

    @property
    def offsets(self) -> Floats | None:
        """A further column, whose coefficient is fixed at 1."""

    def take(self, index: Indices) -> Model: ...

    def fit(self, kept: Flags) -> Fit:
        """Return the fit to some rows under a convex loss."""

    def misfits(self, eta: Floats) -> Floats:
        """Return each row's signed distance from a linear predictor. A typical one is about 1.

        `eta` may be overwritten.
        """
