"""The gross errors of a table under a family of `glm`.

The screen of `glm` names suspects. It knows only lines, so a robust additive fit then clears those
that a curve explains, and adds those that only a curve shows up.
"""

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats
from rhofast._engine import tuning
from rhofast._engine.gaps import Gap
from rhofast._engine.generalised_estimate import generalised
from rhofast._smoothers.scattered.growth import gather
from rhofast._smoothers.scattered.model import Points
from rhofast._smoothers.scattered.units import Units
from rhofast.families._reference import GAUSSIAN_MAD
from rhofast.families._responses import Response

_LEAST_SPREAD = 0.3  # on the scale of the link: a pilot must not sit on a count's commonest value


def gross_rows(table: Table, response: Response, offset: Floats) -> Flags:
    """Return the rows to set aside. They must be in random order."""
    suspects = generalised(table, response, offset, 1.0, screened=True).screen()
    if response.binary:  # no single y can be gross, so these rows are remote in X
        return suspects
    columns = Units.of(table).columns(table.X)
    remote = suspects & np.any([Gap.usual().detached(column) for column in columns], axis=0)
    links, sound = response.linked() - offset, 1.0 * ~remote + 1e-9
    points = Points(columns, links - np.median(links), sound, sound.sum(), 1e-8, _LEAST_SPREAD)
    residuals = gather(points, ("additive",))[0].residuals
    spread = max(float(np.median(np.abs(residuals))) / GAUSSIAN_MAD, 1e-3)
    eta = (links - residuals).clip(links.min(), links.max()) + offset
    sizes = np.abs(response.misfits(eta, spread))
    # The pilot is a median, and a rough one, so its gap must be the widest that `glm` asks for.
    gap = Gap.usual()._replace(least=tuning.WIDEST_GAP)
    far = sizes > np.quantile(sizes[~suspects], 0.99)
    return remote | (suspects & far) | gap.detached_misfits(sizes, 1.0, response.heap)
