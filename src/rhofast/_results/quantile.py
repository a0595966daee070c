"""The result of a regression whose target is a quantile."""

from dataclasses import dataclass

import numpy as np

from rhofast._data.validation import Floats
from rhofast._results.regression import Regression

_FEW_BEYOND = 3  # the summary warns if fewer rows per coefficient lie past the quantile


@dataclass(frozen=True, eq=False, repr=False)
class QuantileRegression(Regression):
    """A `Regression` whose `target` is a number: `predict` gives that quantile of y."""

    def _law_quantiles(self, ranks: Floats) -> Floats:
        return super()._law_quantiles(ranks) + np.median(self._estimate.errors())

    def _title(self) -> str:
        return f"Regression of the {self.target:g} quantile of {self._response_name}"

    def _loss_name(self) -> str:
        return "tilted absolute deviations"

    def _fit_line(self) -> list[str]:
        return []  # a quantile does not aim at the variance

    def _total_line(self) -> list[str]:
        return []  # quantiles do not add up to the total

    def _notes(self, level: float) -> list[str]:
        quantile, count = float(self.target), np.count_nonzero(~self._flags)
        beyond = count * min(quantile, 1 - quantile)
        if beyond >= _FEW_BEYOND * self._estimate.rows.n_params:
            return []
        return [f"Note: only about {beyond:.2g} rows lie past this quantile; intervals are rough"]
