"""`glm`: check the arguments, estimate, and build the result."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rhofast._models import tuning
from rhofast._models.generalised import Model, Outcome
from rhofast._models.responses import FAMILIES, Response, ResponseLaw
from rhofast._regression import inference
from rhofast._regression.design import make_design
from rhofast._regression.estimate import Estimate, Search
from rhofast._regression.regress import require_size, warn_if_aliased
from rhofast._regression.residuals import discoveries
from rhofast._regression.result import Regression
from rhofast._results import by_input_row, read_level
from rhofast._tables import Table, read_table, response_or_frame
from rhofast._tables.rows import read_column, usable_rows
from rhofast._threads import count_workers
from rhofast._validation import Flags, Floats, refuse, require_choice
from rhofast.families._laws import special

if TYPE_CHECKING:
    from rhofast._regression.plot import Picture


def glm(
    X: Any,
    y: Any = None,
    *,
    family: Literal["poisson", "binomial", "gamma"],
    trials: Any = None,
    offset: Any = None,
    intercept: bool = True,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    workers: int = 1,
) -> "GeneralisedRegression":
    """Fit a generalised linear model that resists outliers.

    The link is the log, or the logit for "binomial". Counts may be overdispersed: the plain law
    and its overdispersed form compete by the penalised ρ-criterion.

    Parameters
    ----------
    X, y, intercept, nan_policy, data, workers
        As in `rhofast.regress`.
    family : "poisson", "binomial" or "gamma"
    trials : array_like, shape (n,), or number, optional
        For "binomial", when y counts successes. With a formula, a column's name will do.
    offset : array_like, shape (n,), optional
        Added to the linear predictor, such as the log of an exposure. A name will do here too.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=2000)
    >>> y = rng.poisson(np.exp(1 + 0.5 * x))
    >>> y[:100] = 200
    >>> fit = rhofast.glm(x, y, family="poisson")
    >>> fit.params.round(1).tolist(), str(fit.errors), bool(fit.outliers[:100].all())
    ([1.0, 0.5], 'poisson', True)
    """
    require_choice(family, "family", FAMILIES)
    if trials is not None and family != "binomial":
        raise ValueError(
            "trials goes with family='binomial'; for an exposure, pass its log as offset."
        )
    source, omit = response_or_frame(X, y, data), nan_policy == "omit"
    table = read_table(X, source, None, intercept, nan_policy)
    n_rows = len(table.y if table.kept is None else table.kept)
    given = {"offset": offset, "trials": trials}
    extras = {
        name: read_column(one, name, source, n_rows)
        for name, one in given.items()
        if one is not None
    }
    kept, _ = usable_rows(extras, None, n_rows, omit)
    table = table if kept is None else table.restricted(kept)
    extras = {name: one if table.kept is None else one[table.kept] for name, one in extras.items()}
    require_size(table)
    _check_response(
        family, _by_input_row(table, table.y), _by_input_row(table, extras.get("trials"))
    )
    if family != "gamma" and np.mean(table.y > tuning.LARGEST_COUNT / 100) > 0.3:
        raise ValueError("y has counts over 1e13, too large to be exact; use family='gamma'.")
    sizes = extras.get("trials", np.ones(len(table.y))).copy()
    offsets = extras.get("offset", np.zeros(len(table.y)))
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result = _fit(table, FAMILIES[family], sizes, offsets, count_workers(workers), omit)
    warn_if_aliased(result)
    if result.separation:
        warnings.warn(result.separation, stacklevel=2)
    return result


def _check_response(family: str, y: Floats, trials: Floats | None) -> None:
    if family == "gamma":
        refuse(y <= 0, "y", "nonpositive", "a gamma response must be positive")
        return
    refuse(y < 0, "y", "negative", f"a {family} response is a count")
    remedy = "pass counts" + " of successes, with trials" * (family == "binomial")
    refuse(y != np.rint(y), "y", "fractional", remedy)
    if trials is not None:
        refuse(
            (trials < 1) | (trials != np.rint(trials)), "trials", "invalid", "pass counts from 1"
        )
        refuse(y > trials, "y", "too large", "successes cannot exceed trials")
    elif family == "binomial":
        refuse(y > 1, "y", "too large", "pass 0 and 1, or counts with trials")


def _by_input_row(table: Table, values: Any) -> Any:
    """Pad with ones, which suit every family, so that an error names the caller's row."""
    if values is None or table.kept is None:
        return values
    result = np.ones(len(table.kept))
    result[table.kept] = values
    return result


def _fit(
    table: Table, kind: type[Response], trials: Floats, offset: Floats, workers: int, omit: bool
) -> "GeneralisedRegression":
    design, rows = make_design(table.X, np.zeros(len(offset)), table.intercept, None)
    design.spreads[-1], rows.workers = 1.0, workers
    unit = float(np.median(table.y[:: 1 + len(offset) // 500])) if kind.always_dispersed else 1.0
    limits = (1e-100, 1e100) if kind.always_dispersed else (0, tuning.LARGEST_COUNT)
    response = kind((table.y / unit).clip(*limits), trials)
    model = Model(design, rows, response, offset - np.log(unit))
    outcome = model.estimate()
    winner = outcome.winner
    fit = Estimate(design, rows, Search(None, True), winner.coefficients, 1.0)
    names = ("intercept",) * table.intercept + table.encoder.names
    return GeneralisedRegression.build(
        fit, table, omit, errors=response.law(winner.dispersion), upsilon=outcome.upsilon,
        net=tuple(response.law(one.dispersion) for one in outcome.net),
        separation=_separation(outcome, fit, table, names), _outcome=outcome, _response=response,
        _means=model.mean(winner.theta), _chances=model.chances(winner),
        _observed=table.y.copy(), _unit=unit,
    )  # fmt: skip


def _separation(
    outcome: Outcome, fit: Estimate, table: Table, names: tuple[str, ...]
) -> str | None:
    if outcome.runaway is not None:
        sizes = np.abs(fit.design.per_unit(outcome.runaway))
        sizes[table.intercept :] *= fit.design.spreads[:-1]
        sizes[: table.intercept] *= not sizes[1:].any() or sizes[1:].max() < 0.01 * sizes[0]
        causes = ", ".join(
            name for name, size in zip(names, sizes, strict=True) if size > 0.1 * sizes.max()
        )
        return (
            f"separation: {causes} can predict some of y perfectly, so no finite estimate is best. "
            "These are held back by half an observation each; drop or merge columns."
        )
    if outcome.overlap is None or not len(outcome.overlap):
        return None
    rows = outcome.overlap if table.kept is None else np.flatnonzero(table.kept)[outcome.overlap]
    listed = ", ".join(map(str, rows[:12])) + ", ..." * (len(rows) > 12)
    return (
        f"near separation: the classes overlap mainly through rows {listed} (counting from 0). The "
        "size of the coefficients rests on them, so they were kept."
    )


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
    _chances: tuple[Any, Floats] = field(repr=False)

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
        return discoveries(*self._chances, self.n_samples) | self._outcome.aside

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
        from rhofast._regression.plot import Picture

        response, ndtri = self._response, special().ndtri
        below, above = response.tails(
            np.arange(self.n_samples), self._means, self.errors.dispersion
        )
        share = np.random.default_rng(0).uniform(0.02, 0.98, self.n_samples)
        scores = ndtri((share * below + (1 - share) * (1 - above)).clip(1e-15, 1 - 1e-15))
        return Picture(
            self._unit * self._means, self._observed, scores, 1.0, ndtri, "the normal law"
        )
