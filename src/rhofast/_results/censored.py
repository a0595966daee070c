"""The result of a regression with censored responses."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Floats
from rhofast._engine.censored import centre_of, even_shares
from rhofast._engine.censored_likelihood import sides_of
from rhofast._engine.inference import t_quantile
from rhofast._results.plotting import LINE, pinned, thinned
from rhofast._results.regression import Regression
from rhofast._results.regression_plot import Picture

_LAST_RANK = 1e-12  # from 0 or 1, past which a law's quantiles lose their digits


@dataclass(frozen=True, eq=False, repr=False)
class CensoredRegression(Regression):
    """A `Regression` of the true y, some of whose rows gave only a limit.

    Predictions and their intervals are of the true y, and may pass any limit. A censored row's
    residual is that of its limit.
    """

    @cached_property
    def _sides(self) -> Floats:
        return sides_of(self._estimate.rows)

    def _law_quantiles(self, ranks: Floats) -> Floats:
        return (self.errors.ppf(ranks) - centre_of(self.errors, self.target)) * self.law_scale

    def _error_quantiles(self, level: float) -> Floats:
        """The residuals stop at the limits, so only the law can give them."""
        size, count = self._estimate.rows.n_params, int(np.count_nonzero(~self._flags))
        spare = max(int(np.count_nonzero(self._sides[~self._flags] == 0)) - size, 1)
        doubt = t_quantile(spare, level) / t_quantile(np.inf, level) * sqrt(count / (count - size))
        return self._law_quantiles(np.array([1 - level, 1 + level]) / 2) * doubt

    def _description(self) -> list[str]:
        below, exact, above = (np.count_nonzero(self._sides == side) for side in (-1, 0, 1))
        line = f"Censored:  {below} rows below their limit and {above} above; {exact} are exact"
        return [line, *super()._description()]

    def _fit_line(self) -> list[str]:
        return []  # the variance of y is not seen

    def _total_line(self) -> list[str]:
        return []  # limits have no total

    def _picture(self) -> Picture:
        """A censored row's residual is spread over what the law allows beyond its limit."""
        picture, law = super()._picture(), self.errors
        limits = np.flatnonzero((self._sides != 0) & ~self._flags)
        ranks = law.cdf(picture.residuals[limits] / self.law_scale + centre_of(law, self.target))
        ranks += even_shares(len(limits)) * ((self._sides[limits] > 0) - ranks)
        picture.residuals[limits] = self._law_quantiles(ranks.clip(_LAST_RANK, 1 - _LAST_RANK))
        return picture

    def plot(self) -> Figure:
        """Draw the fit with its limits marked, and the residuals, which the law completes."""
        picture = self._picture()
        figure, shown = self._draw(picture), thinned(self._flags)
        x = pinned((picture.fitted if picture.x is None else picture.x)[shown], self._flags[shown])
        y, sides, axis = (
            pinned(picture.observed[shown], self._flags[shown]),
            self._sides[shown],
            figure.axes[0],
        )
        for side, marker, label in ((-1, "v", "at most"), (1, "^", "at least")):
            if (own := sides == side).any():
                axis.scatter(
                    x[own],
                    y[own],
                    marker=marker,
                    label=label,
                    facecolors="none",
                    edgecolors=LINE,
                    linewidths=0.5,
                )
        axis.legend(loc="upper left")
        for axis in figure.axes[1:3]:
            axis.set_title(f"{axis.get_title()}, completed by the law")
        return figure
