"""Fit a generalised linear model that resists outliers.

A mixture with a broad outlier density finds the bulk of the rows of ordinary leverage, and the rows
that its law puts out of all reach are set aside. On the rest the plain and the overdispersed law,
each with and without outliers, compete by Υ, so clean data end at their maximum likelihood.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import model_tuning as tuning
from rhofast._engine.design import Design
from rhofast._engine.likelihood import Candidate, Likelihood
from rhofast._engine.pilot import median_fit, s_estimate
from rhofast._engine.remote import admit, remote_rows
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net


class Outcome(NamedTuple):
    winner: Candidate
    upsilon: float
    net: list[Candidate]
    terms: Floats  # each row's log density, share, score and curvature
    aside: Flags  # the rows that were left out
    runaway: Floats | None = None  # the direction in which the likelihood never stops rising
    overlap: Indices | None = None  # the few rows without which it would not


def _starts(model: Likelihood, design: Design, trust: Floats) -> Iterator[Floats]:
    """Yield a tamed fit, and robust linear fits on the scale of the link."""
    rows, response = model.rows, model.response
    flat = model.flat(float(response.always_dispersed))
    drawn_in = response.tamed()
    tamed = model if drawn_in is response else Likelihood(rows, drawn_in, model.offset)
    tamed.weigh(trust)
    yield tamed.climb(flat, 0.3).coefficients
    if not response.can_disperse:
        return
    varied = np.mean((response.y > 1) & (response.trials != response.y)) > 0.7
    varied |= response.always_dispersed
    level = flat.coefficients
    links = response.anchors - model.offset - level[0]
    if varied:
        rows.response[:] = links
        yield level + s_estimate(rows, design).coefficients
    if not varied or len(design.sparse):
        rows.response[:] = links
        yield level + median_fit(rows)


def _pilot(model: Likelihood, design: Design, remote: Flags, trust: Floats) -> Candidate:
    """Return the best mixture on the central rows."""
    response, found = model.response, list[Candidate]()
    for coefficients in _starts(model, design, trust * ~remote):
        model.weigh(~remote)  # which reloads the response that a start has overwritten
        fit = Candidate.start(coefficients, 0.0, core.MIXTURE)
        if response.can_disperse:
            mean = model.mean(fit)
            sizes, rank = response.misfits(mean), len(mean) * 3 // 5
            near = (sizes < 3.5 * np.partition(sizes, rank)[rank]) * ~remote + 1e-300
            first = response.estimate_dispersion(mean, near, 0.1, len(coefficients))
            fit = fit.dispersed(first)
        fit = model.climb(fit, 0.1)
        if not found or np.abs(fit.coefficients - found[0].coefficients).max() > 0.1:
            found.append(model.redispersed(fit, 6, 0.1))
        if _is_tight(model, found[0]):
            break
    if len(found) > 1:
        closeness = [_closeness(model, one, remote) for one in found]
        bar = max(closeness) - 5 - 0.05 * model.rows.n_rows
        found = [one for one, value in zip(found, closeness, strict=True) if not value < bar]
    return max(found, key=lambda fit: fit.value)


def _is_tight(model: Likelihood, fit: Candidate) -> bool:
    """Return whether counts are about as close to a fit as counts can be, with few outliers."""
    response = model.response
    if response.always_dispersed or not response.can_disperse or fit.theta[-1] > tuning.TIGHT[0]:
        return False
    mean = model.mean(fit)
    ratios = response.variance(mean, fit.dispersion) / response.variance(mean, 0.0)
    return bool(ratios.mean() < tuning.TIGHT[1])


def _closeness(model: Likelihood, fit: Candidate, remote: Flags) -> float:
    """Sum the log densities of the likelier rows. A cluster can buy the whole likelihood."""
    terms = (model.terms(fit._replace(link=core.PLAIN), 1)[0] + model.outlier_terms)[~remote]
    return float(np.sort(terms)[2 * len(terms) // 5 :].sum())


def _sampled_pilot(model: Likelihood, design: Design, remote: Flags, trust: Floats) -> Candidate:
    """Find the pilot on a sample that holds enough events, and enough of the rarest level."""
    n_rows = model.rows.n_rows
    index = model.sample(
        max(tuning.PILOT_ROWS, 200 * model.rows.n_params, 40 * n_rows / design.support)
    )
    if index is None:
        return _pilot(model, design, remote, trust)
    sample = design._replace(support=design.support * len(index) / n_rows)
    fit = _pilot(model.subset(index), sample, remote[index], trust[index])
    model.weigh(~remote)
    return model.climb(fit, tuning.PILOT_TOLERANCE * n_rows)


def _contest(
    model: Likelihood, pilot: Candidate, mixtures: bool
) -> tuple[Candidate, float, list[Candidate]]:
    response, tolerance = model.response, tuning.TOLERANCE
    price = tuning.MIXTURE_COST[not response.can_disperse]
    plain = model.climb(pilot._replace(link=core.PLAIN), tolerance)
    net = [model.redispersed(plain, 8, tolerance)]
    if net[0].dispersion and not response.always_dispersed:
        net.append(model.climb(net[0]._replace(dispersion=0.0), tolerance))
    dispersions = {pilot.dispersion, pilot.dispersion * response.always_dispersed}
    for dispersion in dispersions if mixtures else ():
        mixed = model.climb(pilot._replace(dispersion=dispersion, link=core.MIXTURE), tolerance)
        # The pilot's dispersion is rough, which costs a little on every row.
        slack = 2 + 2 * tuning.PILOT_TOLERANCE * model.rows.n_rows * bool(dispersion)
        if mixed.value - log(mixed.theta[-1]) / 2 > net[0].value + price - slack:
            mixed = model.redispersed(mixed, 8 * bool(dispersion), tolerance)
            if not response.swamped(model.doubtful(mixed)[0]):
                net.append(mixed)
    best = max(one.value for one in net)
    net = [one for one in net if not one.value < best - tuning.HOPELESS]
    if len(net) == 1:
        return net[0], 0.0, net
    costs = [
        tuning.DISPERSION_COST * bool(one.dispersion) + price * (one.link == core.MIXTURE)
        for one in net
    ]
    statistic = Net(np.concatenate([model.terms(one, 1) for one in net])).matrix()
    upsilon = criterion(statistic, np.array(costs) / 4)
    return net[upsilon.argmin()], float(upsilon.min()), net


def _sound_events(model: Likelihood, design: Design, remote: Flags, trust: Floats) -> Flags:
    """Return the rows to keep when most are zero, by judging the others among themselves."""
    y, kept = model.response.y, np.ones(len(remote), bool)
    if not model.response.unbounded:
        return kept
    events = np.flatnonzero((y > 0) & ~remote)
    small, large = int((y[events] <= 3).sum()), int((y[events] >= 10).sum())
    if small > max(0.1 * len(events), 3 * (len(events) - small - large)):
        return y < 10  # a trough parts the counts that go with the zeros from the rest
    if len(events) > 10 * model.rows.n_params:
        part = model.subset(events)
        fit = _sampled_pilot(part, design, remote[events], trust[events])
        kept[events] = part.reachable(fit) | (y[events] < part.mean(fit))
    return kept


def estimate(model: Likelihood, design: Design) -> Outcome:
    response, size = model.response, model.rows.n_params
    remote, trust = remote_rows(model.rows)
    pilot, overlap = _sampled_pilot(model, design, remote, trust), None
    doubtful, curvature = model.doubtful(pilot)
    # No evidence can justify outliers that all but separate the rest, or that are the whole signal.
    separated = not response.can_disperse and doubtful.any() and curvature < size
    if separated and np.count_nonzero(doubtful) <= min(size + 1, 0.08 * len(remote)):
        overlap = np.flatnonzero(doubtful)
    mixtures = not (separated or response.swamped(doubtful, remote))
    if mixtures:
        near = model.reachable(pilot)
    else:
        near = _sound_events(model, design, remote, trust)
        model.weigh(near & ~remote)
        pilot = model.redispersed(model.climb(model.flat(0.0), 0.1), 6, 0.1)
    kept = near & ~remote
    if remote.any():
        kept, grown = admit(model, pilot, kept, remote)
        pilot = pilot._replace(theta=np.append(grown.coefficients, pilot.theta[-2:]))
    for turn in range(3):
        model.weigh(kept)
        winner, upsilon, net = _contest(model, pilot, mixtures)
        barred = near | remote
        if turn == 2 or not mixtures or barred.all():
            break
        found = model.reachable(winner, ~barred)
        telling = np.count_nonzero(found) > len(found) // 2000  # or they cannot change the law
        if telling and not _agrees(model, winner, kept, found):
            break
        near, kept = near | found, kept | found
        if not telling:
            break
    # Converge the fit. If it goes on for ever instead, the change is its direction.
    model.weigh(kept)
    final = model.climb(winner, 1e-8)
    change = final.coefficients - winner.coefficients
    if np.abs(change).max() > 2:
        held, terms = _held_back(model, winner)
        return Outcome(held, upsilon, net, terms, ~kept, change)
    return Outcome(final, upsilon, net, model.terms(final), ~kept, None, overlap)


def _agrees(model: Likelihood, fit: Candidate, kept: Flags, extra: Flags) -> bool:
    """Return whether some more rows leave the fit where the kept ones allow.

    A cluster can win the likelihood though each of its rows is merely unusual.
    """
    own, size = model.climb(fit._replace(link=core.PLAIN), tuning.TOLERANCE), model.rows.n_params
    model.weigh(kept | extra)
    moved = model.climb(own, tuning.TOLERANCE)
    return 2 * (own.value - model.terms(moved, 1)[0] @ kept) < size + 4 * size**0.5 + 6


def _held_back(model: Likelihood, fit: Candidate) -> tuple[Candidate, Floats]:
    """Refit with half an extra observation for each coefficient, spread over the rows."""
    size = model.rows.n_params
    response = model.response.padded(0.5 * size / model.rows.n_rows)
    padded = Likelihood(model.rows, response, model.offset)
    padded.weigh(model.weights)
    held = padded.climb(Candidate.start(np.zeros(size), fit.dispersion, core.PLAIN), 1e-8)
    return held, padded.terms(held)
