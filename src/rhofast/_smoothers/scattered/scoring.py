"""Fisher's scoring: a family of `glm`, fitted by smoothing its working response again and again."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats
from rhofast._engine.generalised import likeliest_dispersion
from rhofast._smoothers.scattered.finalists import finalists
from rhofast._smoothers.scattered.growth import TermSearch, gather
from rhofast._smoothers.scattered.model import Points, SumOfTerms
from rhofast._smoothers.scattered.terms import Term
from rhofast.families._responses import Response, ResponseLaw

_LONGEST_RESIDUAL = 10.0  # on the scale of the link
_LONGEST_STEP = 1.5  # of a row's predictor in a round, over which the curvature changes 4.5 times
_FIRST_ROUNDS = 4  # of the additive start
_LEAST_RATE = 1e-4  # of the average rate, or of a chance: separation stops here
_MOST_ROUNDS = 12
_OVERDISPERSED = 3.0  # standard errors of Pearson's dispersion, from which the law is named so
_SETTLED = 0.5  # the chi-squared of a step that ends the rounds
_SETTLED_SHARE = 0.05  # or its share of the fit's own variance, which is one for each parameter
_UNTEMPERED = 1e30  # a least scale that turns tempering off, since outliers are already removed


class Scoring(NamedTuple):
    """A response on some points. The predictor is without the offset, and stays within `limits`."""

    base: Points
    response: Response
    offset: Floats
    level: float  # the best constant predictor
    limits: tuple[float, float]
    least_dispersion: float

    @classmethod
    def of(cls, base: Points, response: Response, offset: Floats) -> Scoring:
        weights, y = response.row_weights, response.y
        rate = np.array((weights @ y + 0.5) / (weights.sum() + 1))
        level = float(response.link(rate) - np.logaddexp.reduce(offset) + np.log(len(y)))
        links, reach = response.linked() - offset, -np.log(_LEAST_RATE)
        if response.bounded:
            limits = -reach - offset.max(), reach - offset.min()
        else:
            limits = min(links.min(), level - reach), max(links.max(), level) + np.log(2)
        if not y.any() or (response.bounded and y.min() == 1):
            # With no event the likelihood has no maximum, so fix the level at half an event.
            limits = np.float64(level), np.float64(level)
        # A whole number of mean m has a variance of at least m (1 - m). Without this bound, a fit
        # that followed each of a few events would seem to leave no noise at all.
        counted = not response.always_dispersed and np.array_equal(y, y.round())
        least = float(max(1 - y.mean(), 0) * weights.mean()) * counted
        return cls(base, response, offset, level, limits, least)

    def predictor(self, model: SumOfTerms) -> Floats:
        return (model.points.y - model.residuals).clip(*self.limits)

    def points(self, eta: Floats) -> Points:
        """Return the working response at a predictor, with its weights."""
        response = self.response
        scores, curvatures = response.derivatives(eta + self.offset)
        # More curvature shortens a step that would overshoot, and leaves the solution where it is.
        weights = np.maximum(curvatures, np.abs(scores) / _LONGEST_RESIDUAL) + TINY
        working = eta + scores / weights
        least = 1.0
        if not response.binary:  # the search's priors are set for weights near 1
            least, weights = self.least_dispersion / weights.mean(), weights / weights.mean()
        return self.base._replace(
            y=working,
            weights=weights,
            least_scale=_UNTEMPERED,
            known_variance=response.binary,
            least_dispersion=least,
        )

    def towards(self, model: SumOfTerms, eta: Floats) -> Floats:
        """Step towards a fit. A row that overshot would lose its weight, and so its say."""
        return self.predictor(model).clip(eta - _LONGEST_STEP, eta + _LONGEST_STEP)

    def settled(self, model: SumOfTerms, eta: Floats) -> tuple[SumOfTerms, Floats]:
        """Step on from the predictor that a model was fitted at, until the fit holds still."""
        for _ in range(_MOST_ROUNDS):
            eta = self.towards(model, eta)
            model = SumOfTerms(self.points(eta), model.terms).refined(2, 0.5)
            moved = model.points.weights @ (self.predictor(model) - eta) ** 2
            if moved < max(_SETTLED, _SETTLED_SHARE * model.freedom) * model.variance:
                break
        return model, eta

    def start(self) -> Floats:
        """Return an additive fit, near enough to the truth that its working response can be
        searched."""
        count = self.base.n_searched
        sample = self._replace(
            base=self.base.head(count), response=self.response.take(np.arange(count)),
            offset=self.offset[:count],
        )  # fmt: skip
        eta = np.full(count, self.level)
        growth = TermSearch(sample.points(eta), ())
        terms = [Term.on_axes([j], growth.width, one) for j, one in enumerate(growth.binary)]
        for _ in range(_FIRST_ROUNDS):
            model = SumOfTerms(sample.points(eta), terms, 1)
            eta = self.towards(model, eta)
        if count == len(self.offset):
            return eta
        return model.predict(self.base).clip(eta.min(), eta.max())

    def search(self, allowed: Collection[str]) -> list[SumOfTerms]:
        """Return the finalists, on the working response of the best."""
        eta = self.start()
        best, pool = gather(self.points(eta), allowed)
        best, eta = self.settled(best, eta)
        best = best.thinned()
        models = finalists(best.points, best, pool, allowed)
        if models[0] is not best:
            best = self.settled(models[0], eta)[0]
            models = finalists(best.points, best, [one.terms for one in models[1:]], allowed)
        return models

    def law(self, model: SumOfTerms, unit: float) -> tuple[ResponseLaw, float]:
        """Return the law at a fit's means, and the root of Pearson's dispersion, for y * unit."""
        response, eta = self.response, self.predictor(model) + self.offset
        mean, stretch = response.mean(eta), unit ** (2 - response.variance_power)
        scores, curvatures = response.derivatives(eta)
        pearson = np.sum(scores**2 / (curvatures + TINY)) / max(len(eta) - model.freedom, 1)
        dispersion = 0.0 if response.binary else pearson
        if not response.binary and not response.always_dispersed:
            excess = (pearson - 1) / np.sqrt(2 / len(eta))  # in standard errors
            dispersion = likeliest_dispersion(response, mean) if excess > _OVERDISPERSED else 0.0
        return response.law(dispersion * stretch), float(np.sqrt(pearson * stretch))
