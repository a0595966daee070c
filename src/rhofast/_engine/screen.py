"""The screen: which rows are gross errors, in y or in X.

A row is gross if its residual from a robust pilot is detached from the others, or if it is one of
a detached group of remote rows that disagree with the rest: see `remote`.
"""

from math import inf, log

import numpy as np

from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.gaps import Gap
from rhofast._engine.model import Model
from rhofast._engine.objective import BLOCK_ROWS, predictor
from rhofast._engine.remote import with_remote
from rhofast._threads import spans


def _beyond_chance(distances: Floats, squares: float, n_rows: int, n_params: int) -> Flags:
    """Return the suspects that are far off for more reason than that they were the worst rows.

    With few rows to spare, some choice of suspects always leaves a near-perfect fit. So the k
    furthest must pass an F test, with Bonferroni's correction for the ways to pick k rows.
    `squares` is the sum of the squared misfits of the rows that are not suspects.
    """
    ranked, k = np.sort(distances)[::-1] ** 2, np.arange(1, len(distances) + 1)
    rest = squares + np.append(ranked[:0:-1].cumsum()[::-1], 0.0)
    evidence = (
        (n_rows - k - n_params) / 2 * (np.log(rest + k * ranked + TINY) - np.log(rest + TINY))
    )
    passed = evidence > np.log((n_rows + 1 - k) / k).cumsum() - log(tuning.FALSE_ALARM)
    return distances**2 >= ranked.min(where=passed, initial=inf)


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
    if not gross.any():
        return gross
    kept = ~(gross if known is None else gross | known)[sample]
    fit = model.take(sample).fit(kept)
    sizes = model.misfits(predictor(model.rows, fit.coefficients))
    np.abs(sizes, out=sizes)
    gross &= gap.uncrowded().detached_misfits(sizes, model.floor, ignored)
    suspects = np.flatnonzero(gross)
    if not len(suspects):
        return gross
    distances, sizes[suspects] = sizes[suspects], 0
    sizes = sizes if ignored is None else sizes * ~ignored
    for span in spans(len(suspects), BLOCK_ROWS):
        leverages = core.leverages(fit.rows.weighted(kept), model.rows.take(suspects[span]))
        distances[span] /= np.sqrt(1 + leverages)
    gross[suspects] = (distances > max(sizes.max(), model.floor)) & _beyond_chance(
        distances, float(sizes @ sizes), len(sizes), model.rows.n_params
    )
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
