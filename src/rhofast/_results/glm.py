"""The result of `glm`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.rows import read_column, require_aligned, usable_rows
from rhofast._data.validation import Flags, Floats
from rhofast._engine import inference
from rhofast._engine.generalised import Outcome
from rhofast._engine.residuals import discoveries
from rhofast._engine.responses import Response, ResponseLaw
from rhofast._results.common import by_input_row, read_level
from rhofast._results.regression import Regression
from rhofast.families._laws import special

if TYPE_CHECKING:
    from rhofast._results.regression_plot import Picture


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedRegression(Regression):
    """A fitted generalised linear model, with the members of `Regression`.

    Attributes
    ----------
    errors : ResponseLaw
        The chosen law's `name` and `dispersion`.
    separation : str or None
        A message, if the columns predict some of y perfectly, or would but for a few rows.
    """

    errors: ResponseLaw  # type: ignore[assignment]
    separation: str | None
    _outcome: Outcome = field(repr=False)
    _response: Response = field(repr=False)
    _means: Floats = field(repr=False)  # over the unit, as the response is
    _observed: Floats = field(repr=False)
    _unit: float = field(repr=False)

    @cached_property
    def scale(self) -> float:
        """For gamma, the coefficient of variation. For counts, the excess deviation, from 1 up."""
        response, dispersion = self._response, self.errors.dispersion
        if response.always_dispersed:
            return dispersion**0.5
        ratios = response.variance(self._means, dispersion) / response.variance(self._means, 0.0)
        return float(np.median(ratios)) ** 0.5

    @property
    def law_scale(self) -> float:
        return self.scale

    @cached_property
    def _flags(self) -> Flags:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            chances = self._response.chances(self._means, self.errors.dispersion)
        return discoveries(*chances, self.n_samples) | self._outcome.aside

    @cached_property
    def residuals(self) -> Floats:
        """y minus its fitted mean, for each input row. Omitted rows are NaN."""
        return by_input_row(self._observed - self._unit * self._means, self._kept, np.nan)

    @cached_property
    def _uncertainty(self) -> inference.Uncertainty:
        _, shares, scores, curvatures = self._outcome.terms
        dispersed = bool(self.errors.dispersion)
        return inference.from_likelihood(self._fit, shares, scores * dispersed, curvatures)

    def _extra(self, values: ArrayLike, name: str, X: Any, n_rows: int) -> Floats:
        require_aligned(X=X, **{name: values})
        column = read_column(values, name, X, n_rows)
        usable_rows({name: column}, None, n_rows, self._omit)
        return column

    def predict(self, X: Any, *, offset: ArrayLike = 0.0, trials: ArrayLike = 1) -> Floats:
        """Return the mean at each row: for "binomial" without `trials`, the chance of success."""
        eta = self._line(self._coordinates(X))
        rates = self._response.rate(eta + self._extra(offset, "offset", X, len(eta)))
        return rates * self._extra(trials, "trials", X, len(eta))

    def mean_interval(
        self, X: Any, level: float = 0.95, *, offset: ArrayLike = 0.0, trials: ArrayLike = 1
    ) -> Floats:
        """Return a confidence interval for `predict` at each row, with shape (rows, 2)."""
        z = self._coordinates(X)
        eta = self._line(z) + self._extra(offset, "offset", X, len(z))
        limits = eta[:, None] + np.outer(self._half_widths(z, read_level(level)), [-1, 1])
        return self._response.rate(limits) * self._extra(trials, "trials", X, len(z))[:, None]

    def prediction_interval(  # type: ignore[override]
        self, X: Any, level: float = 0.95, *, offset: ArrayLike = 0.0, trials: ArrayLike = 1
    ) -> Floats:
        """Return the fitted law's central interval at each row, as if the fit were exact."""
        levels = 0.5 + read_level(level) * np.array([-0.5, 0.5])
        means = self.predict(X, offset=offset, trials=trials)[:, None]
        sizes = self._extra(trials, "trials", X, len(means))[:, None]
        return self._response.quantiles(levels, means, sizes, self.errors.dispersion)

    def _title(self) -> str:
        return f"Robust {self._response.names[0]} regression of {self._response_name}"

    def _notes(self) -> list[str]:
        return ["", self.separation] if self.separation else []

    def _picture(self) -> "Picture":
        """Residuals are the normal quantiles of a seeded draw within each row's probability."""
        from rhofast._results.regression_plot import Picture

        response, ndtri = self._response, special().ndtri
        below, above = (
            response.tail(self._means, self.errors.dispersion, upper) for upper in (False, True)
        )
        share = np.random.default_rng(0).uniform(0.02, 0.98, self.n_samples)
        scores = ndtri((share * below + (1 - share) * (1 - above)).clip(1e-15, 1 - 1e-15))
        return Picture(
            self._unit * self._means, self._observed, scores, 1.0, ndtri, "the normal law"
        )
