"""What a search on a table leaves, whatever the family, and the way from a predictor to a mean."""

from typing import NamedTuple

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._smoothers.scattered.model import SumOfTerms
from rhofast._smoothers.scattered.units import Units
from rhofast.families._laws import ErrorLaw
from rhofast.families._links import Link
from rhofast.families._responses import ResponseLaw


class Mean(NamedTuple):
    """The predictor is held within `limits`, so that terms cannot add up to a wild value."""

    link: Link
    limits: tuple[float, float]
    unit: float = 1.0

    def __call__(self, predictor: Floats, offset: Floats) -> Floats:
        return self.unit * self.link.inverse(predictor.clip(*self.limits) + offset)


class Fitted(NamedTuple):
    model: SumOfTerms
    units: Units
    mean: Mean
    flags: Flags
    law: ErrorLaw | ResponseLaw
    noise: float
    varying: bool  # whether the noise was found to vary with X
    groups: Indices | None  # of the model's points, if the bands are to take a sandwich
    weights: Floats  # of the model's points in the loss of a prediction: 0 for gross errors
