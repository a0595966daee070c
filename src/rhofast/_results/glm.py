"""The result of `glm`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import SEED, TINY, Floats
from rhofast._engine.generalised import Dispersion
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._results.common import read_level
from rhofast._results.offsets import new_column, new_offsets
from rhofast._results.parametric import ParametricResult
from rhofast._results.regression_plot import Picture
from rhofast.families._laws import special
from rhofast.families._responses import Response, ResponseLaw


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedRegression(ParametricResult):
    """A fitted generalised linear model, with the members of `Regression`.

    Attributes
    ----------
    link : str
    separation : str or None
        A message, if the columns predict some of y perfectly.
    """

    link: str
    separation: str | None
    _estimate: GeneralisedEstimate = field(repr=False)
    _observed: Floats = field(repr=False)
    _unit: float = field(repr=False)  # of y, which the engine's response was divided by
    _offset_name: str | None = field(repr=False)

    @property
    def _response(self) -> Response:
        return self._estimate.procedure.model.response

    @cached_property
    def _dispersed(self) -> Dispersion:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            return self._estimate.procedure.dispersion(self._estimate.solution)

    @property
    def _dispersion(self) -> float:
        return self._dispersed.value

    def _law_with(self, dispersion: float) -> ResponseLaw:
        # A dispersion has the units of the variance, over those of its power of the mean.
        law = self._response.law(dispersion * self._unit ** (2 - self._response.variance_power))
        return replace(law, name="zero-inflated " * self._estimate.procedure.inflated + law.name)

    @property
    def errors(self) -> ResponseLaw:
        """The chosen law's `name`, `dispersion` and, for "tweedie", `power`."""
        return self._law_with(self._dispersion)

    @property
    def upsilon(self) -> float:
        """The Υ of that law over `net`."""
        return self._dispersed.upsilon

    @property
    def net(self) -> tuple[ResponseLaw, ...]:
        """The laws that competed within this model, in no order."""
        return tuple(map(self._law_with, self._dispersed.net))

    @property
    def _law_name(self) -> str:
        return str(self.errors)

    @cached_property
    def _means(self) -> Floats:
        return self._estimate.procedure.model.mean(self._estimate.coefficients)

    @cached_property
    def scale(self) -> float:
        """For counts, the excess deviation, from 1 up. For the other laws, the root of the
        dispersion, which for gamma is the coefficient of variation."""
        if self._response.always_dispersed:
            return sqrt(self.errors.dispersion)
        own, plain = (self._response.variance(self._means, one) for one in (self._dispersion, 0.0))
        return sqrt(np.median((own + TINY) / (plain + TINY)))

    @property
    def law_scale(self) -> float:
        return self.scale

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        return self._unit * self._means, self._observed - self._unit * self._means

    def _extra(self, values: ArrayLike, name: str, X: Any, n_rows: int) -> Floats:
        return new_column(values, name, X, n_rows, self._omit)

    def _offsets(self, offset: ArrayLike | None, X: Any, n_rows: int) -> Floats:
        return new_offsets(offset, self._offset_name, X, n_rows, self._omit)

    def _rate(self, eta: Floats) -> Floats:
        """Return the mean of one trial, for a predictor in the caller's units."""
        stretch = self._estimate.design.spreads[-1]
        return stretch * self._response.rate(eta / stretch)

    def predict(self, X: Any, *, offset: ArrayLike | None = None, trials: ArrayLike = 1) -> Floats:
        """Return the mean at each row: for "binomial" without `trials`, the chance of success.

        By default the offset is the column of X that the fit named or, if it named none, 0.
        """
        eta = self._line(self._coordinates(X))
        rates = self._rate(eta + self._offsets(offset, X, len(eta)))
        return rates * self._extra(trials, "trials", X, len(eta))

    def mean_interval(
        self, X: Any, level: float = 0.95, *, offset: ArrayLike | None = None, trials: ArrayLike = 1
    ) -> Floats:
        """Return a confidence interval for `predict` at each row, with shape (rows, 2)."""
        z = self._coordinates(X)
        eta = self._line(z) + self._offsets(offset, X, len(z))
        limits = eta[:, None] + np.outer(self._half_widths(z, read_level(level)), [-1, 1])
        return self._rate(limits) * self._extra(trials, "trials", X, len(z))[:, None]

    def prediction_interval(
        self, X: Any, level: float = 0.95, *, offset: ArrayLike | None = None, trials: ArrayLike = 1
    ) -> Floats:
        """Return the fitted law's central interval at each row, as if the fit were exact.

        It is that of a row of average weight.
        """
        levels = 0.5 + read_level(level) * np.array([-0.5, 0.5])
        means = self.predict(X, offset=offset, trials=trials)[:, None] / self._unit
        sizes = self._extra(trials, "trials", X, len(means))[:, None]
        return self._unit * self._response.distribution(means, sizes, self._dispersion).ppf(levels)

    def _title(self) -> str:
        family = self._response.names[0].capitalize()
        return f"{family} regression of the mean of {self._response_name}"

    def _description(self) -> list[str]:
        return [f"Errors:    {self.errors}", f"Link:      {self.link}"]

    def _law(self) -> Any:
        response, dispersion = self._response, self._dispersion
        weighted: Any = (
            dispersion / response.row_weights if response.always_dispersed else dispersion
        )
        return response.distribution(self._means, response.trials, weighted)

    def _misfits(self) -> list[str]:
        found, response, kept = super()._misfits(), self._response, ~self._flags
        if response.confined:
            rates = (self._means / response.trials)[kept]
            room = np.minimum(rates, 1 - rates) if response.bounded else rates
            if (room if self.link == "identity" else 1 - rates).min() < room.mean() / len(room):
                found.append(f"the {self.link} link takes the mean to the edge of its range")
        if response.heap is not None and not response.quasi:
            chances, count = self._law().pmf(0)[kept], np.count_nonzero(response.heap & kept)
            if count > 1.1 * chances.sum() + 3 * sqrt(chances @ (1 - chances)):
                found.append(f"y has {count} zeros, where the law expects {chances.sum():.0f}")
        return found

    def _notes(self, level: float) -> list[str]:
        return ["", self.separation] if self.separation else []

    def _picture(self) -> Picture:
        """Residuals are the normal quantiles of a seeded draw within each row's probability."""
        law, y, ndtri = self._law(), self._response.y, special().ndtri
        levels = law.cdf(y)
        if hasattr(law, "pmf"):
            levels -= np.random.default_rng(SEED).random(len(y)) * law.pmf(y)
        scores = ndtri(levels.clip(1e-15, 1 - 1e-15))
        fitted = self._fitted_and_residuals()[0]
        return Picture(fitted, self._observed, scores, 1.0, ndtri, "the normal law")


class GeneralisedFit(NamedTuple):
    """A result, with what a fit in chunks needs in order to carry it on to the other rows."""

    result: GeneralisedRegression
    estimate: GeneralisedEstimate
    unit: float  # what y was divided by
