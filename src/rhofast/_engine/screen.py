"""The screen: which rows are gross errors, in y or in X.

A row is gross if its residual from a robust pilot is detached from the others, or if it is one of
a detached group of remote rows that disagree with the rest: see `remote`.
"""

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.gaps import Gap
from rhofast._engine.model import Model
from rhofast._engine.objective import BLOCK_ROWS, is_whole, predictor
from rhofast._engine.remote import with_remote
from rhofast._threads import spans


def gross_responses(
    model: Model, misfits: Floats, sample: Indices, gap: Gap, known: Flags | None = None
) -> Flags:
    """Return the rows whose y is far from a pilot, given its `misfits`, beside any `known` already.

    The pilot passes by sound rows of high leverage. So the others are fitted, on a sample, and a
    row stays out only if it is still detached, and if that fit's own doubt there does not excuse
    it.
    """
    ignored = model.heap
    if known is not None:
        ignored = known if ignored is None else known | ignored
    gross = gap.detached_misfits(misfits, model.floor, ignored)
    if not np.count_nonzero(gross):
        return gross
    kept = ~(gross if known is None else gross | known)
    if is_whole(model.rows, sample):
        fit = model.fit(kept)
    else:
        kept = kept[sample]
        fit = model.take(sample).fit(kept)
    sizes = model.misfits(predictor(model.rows, fit.coefficients))
    np.abs(sizes, out=sizes)
    gross &= gap.uncrowded().detached_misfits(sizes, model.floor, ignored)
    suspects = gross.nonzero()[0]
    if not len(suspects):
        return gross
    distances, sizes[suspects] = sizes[suspects], 0
    sizes = sizes if ignored is None else sizes * ~ignored
    for span in spans(len(suspects), BLOCK_ROWS):
        leverages = core.leverages(fit.rows.weighted(kept), model.rows.take(suspects[span]))
        distances[span] /= np.sqrt(1 + leverages)
    least = core.least_beyond_chance(
        np.sort(distances), sizes @ sizes, len(sizes), model.rows.n_params, tuning.FALSE_ALARM
    )
    gross[suspects] = (distances > max(sizes.max(), model.floor)) & (distances >= least)
    return gross


def gross_errors(
    model: Model, misfits: Floats, sample: Indices, y: Floats | None, gap: Gap
) -> Flags:
    """Screen a generalised model's y, then X, then y again if that has made the crowd smaller."""
    first = gross_responses(model, misfits, sample, gap)
    gross = with_remote(model, first, y, gap)
    if np.array_equal(first, gross):
        return gross
    return gross | gross_responses(model, misfits, sample, gap, gross)
