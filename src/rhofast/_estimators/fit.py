"""`fit`: check the arguments, fit each family, and build the result."""

import warnings
from collections.abc import Mapping
from math import inf, isnan, nan
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from rhofast._data.validation import Floats, require_between, require_choice
from rhofast._densities import contest, tuning
from rhofast._densities.entry import Entry, parameter_names
from rhofast._densities.heaps import Heaps, suspect_heaps
from rhofast._densities.mixture import MAX_COMPONENTS, fit_mixtures
from rhofast._densities.plain import plain_estimate
from rhofast._densities.sample import Sample
from rhofast._densities.solve import solve
from rhofast._densities.starts import Shapes
from rhofast._dispatch import core
from rhofast._estimators.fit_arguments import in_cells, read_arguments, read_step, row_counts
from rhofast._results.distribution import DistributionFit
from rhofast._split import is_chunked
from rhofast.families._catalogue import UserFamily, find_family
from rhofast.families._scipy import CircularFamily, hushed
lazy from rhofast._data.chunks import require_gatherable
lazy from rhofast._densities.chunked import Summary, summarise
lazy from rhofast._results.chunked import ChunkedDistributionFit


def fit(
    family: Any,
    x: Any,
    *,
    censored: Any = None,
    truncation: tuple[float, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    contamination: Literal["auto"] | None = "auto",
    weights: Any = None,
    resolution: float | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    components: int | None = None,
) -> DistributionFit:
    """Fit a distribution, or choose among several, with no starting values.

    Each family gets an outlier component, which is used only where it pays for itself. Families
    compete by the penalised ρ-criterion, equation (76) of Baraud, Birgé and Sart.

    Parameters
    ----------
    family : str, SciPy distribution, list of those, or callable
        A name from `scipy.stats`, or "normal_mixture". A callable is a vectorised log density
        `family(x, *params)`, and needs `bounds`.
    x : array_like, shape (n,), or scipy.stats.CensoredData
        The sample. For a callable it may have shape (n, d). A Dask array or series stays on its
        workers, and `outliers` is then lazy.
    censored : array_like, shape (n,), optional
        -1, 0 or 1 for each row: the true value is below, at or above the one given.
    truncation : (float, float), optional
        Values outside (low, high) could not have been observed. An end may be infinite.
    fixed : dict, optional
        Parameters to hold, such as {"loc": 0}. In a list, each family takes those that it has.
    contamination : "auto" or None
        None drops the outlier component, leaving the plain ρ-estimator.
    weights : array_like, shape (n,), optional
        How many times each observation was made.
    resolution : float, optional
        The step to which x was rounded, or 0 for none. By default it is detected.
    bounds : dict, optional
        For a callable, the range of each parameter, by its name. Ends may be infinite.
    components : int, optional
        The size of a normal mixture. By default it is selected.

    Returns
    -------
    DistributionFit
        The parameters, with their uncertainty, the outliers, the atoms and a verdict.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> import rhofast
    >>> result = rhofast.fit("norm", [12.1, 13.0, 12.9, 11.2, 61.0])
    >>> result.params.round(1).tolist(), result.outliers.tolist()
    ([12.3, 0.7], [False, False, False, False, True])
    """
    require_choice(contamination, "contamination", ("auto", None))
    summary = _summary_of_chunks(family, x, censored, weights, bounds) if is_chunked(x) else None
    if summary is not None:
        x, weights = summary.values, summary.weights
    with np.errstate(all="ignore"):
        families, whole = read_arguments(family, x, censored, truncation, weights, bounds, fixed)
        if summary is not None:
            whole = whole._replace(grain=summary.grain)
        helds = _held_values(families, fixed, components)
        step = read_step(whole, families, resolution)
        task = _Task(families, helds, components, contamination is not None)
        heaps = suspect_heaps(whole, step, row_counts(whole)) if whole.rows is None else None
        (entries, failures, sample), heaps = _fit_around_heaps(task, whole, step, heaps)
        if not entries and components:
            raise ValueError(
                f"x has too few different values for {components} components; pass fewer."
            )
        if not entries:
            remedy = "check fixed, or" if fixed else "check x, or"
            raise ValueError(
                f"no member of {' or '.join(failures)} has half of x in its support and in reach; "
                f"{remedy} choose another family."
            )
        result = DistributionFit.build(entries, failures, sample, heaps)
        if isinstance(families[0], UserFamily) and sample.rows is None:
            _require_normalised(families[0], result.params, sample)
    if result.limit:
        warnings.warn(result.limit, stacklevel=2)
    share = entries[0].solution.n_outliers / sample.total
    if share > tuning.SUSPECT_SHARE:
        warnings.warn(
            f"{result.family} fits only by taking {share:.0%} of x for outliers; check that they "
            "are, or choose another family.",
            stacklevel=2,
        )
    return result if summary is None else ChunkedDistributionFit.of(result, summary)


def _summary_of_chunks(
    family: Any, x: Any, censored: Any, weights: Any, bounds: Any
) -> Summary | None:
    """Return None if a Dask collection is to be gathered."""
    if censored is not None or (bounds is not None and x.ndim > 1):
        require_gatherable({"x": x}, "multivariate x" if censored is None else "censored")
        return None
    listed = family if isinstance(family, (list, tuple)) else [family]
    return summarise(
        x, weights, bounds is None and any(find_family(one).discrete for one in listed)
    )


def _require_normalised(family: UserFamily, params: Floats, sample: Sample) -> None:
    """The outlier component is a density, so the family's must be one too."""
    edges = sample.centre + sample.spread / 4 * np.sinh(np.linspace(-18, 18, 4001))
    grids = [((edges[1:] + edges[:-1]) / 2, np.diff(edges))]
    if (sample.x == np.rint(sample.x)).all():
        whole = np.unique(edges.round())
        grids.append((whole, np.gradient(whole)))
    masses = [
        np.nansum(np.exp(family.log_density(x, params.tolist())) * widths) for x, widths in grids
    ]
    if not any(0.7 < mass < 1.4 for mass in masses):
        raise ValueError(
            f"family integrates to {masses[-1]:.3g} at its fit, not 1; return the log of a "
            "density, with all its constants, and -inf outside its support."
        )


class _Task(NamedTuple):
    families: list[core.DensityFamily]
    helds: list[Shapes]
    components: int | None
    robust: bool


class _Ranking(NamedTuple):
    """The fits to a sample, best first, and the names of the families that have none."""

    entries: list[Entry]
    failures: list[str]
    sample: Sample

    def score(self, price: float) -> float:
        scores = ((one.robust or one.solution).score - price * one.size for one in self.entries)
        return max(scores, default=-inf)


def _rank(task: _Task, sample: Sample) -> _Ranking:
    entries, failures = list[Entry](), list[str]()
    for one, held in zip(task.families, task.helds, strict=True):
        found = _entries(one, sample, held, task.components, task.robust)
        entries += found
        failures += [one.name] * (not found)
    if len(entries) > 1:
        solutions, sizes = [one.solution for one in entries], [one.size for one in entries]
        values = contest.upsilons(solutions, sizes, sample, task.robust)
        entries = [entries[j]._replace(upsilon=values[j]) for j in values.argsort(kind="stable")]
    return _Ranking(entries, failures, sample)


def _rank_by_cut(task: _Task, sample: Sample) -> _Ranking:
    """Values may have been truncated before they were rounded, or after. Take the likelier."""
    best, step = _rank(task, sample), sample.resolution
    for side, outward in enumerate((-1, 1)):
        window = list(best.sample.truncation)
        gap = outward * (window[side] - sample.x[-side])
        on_lattice = min(abs(gap), abs(gap - step)) < 0.01 * step
        if on_lattice and sample.intervals is not None:
            window[side] = sample.x[-side] + outward * step / 2
            other = _rank(task, sample._replace(truncation=(window[0], window[1])))
            best = max(best, other, key=lambda one: one.score(contest.price(sample)))
    return best


def _fit_around_heaps(
    task: _Task, whole: Sample, step: float, heaps: Heaps | None
) -> tuple[_Ranking, Heaps | None]:
    """Fit without the heaps, and give back those that the best family explains."""
    discrete, price = any(one.discrete for one in task.families), contest.price(whole)
    while heaps is not None:
        apart = _rank_by_cut(task, in_cells(heaps.rest(), step, discrete))
        if not apart.entries:
            break
        masses = np.array(list(heaps.atoms(apart.entries[0].solution, apart.sample).values()))
        unexplained = masses * whole.total > (1 - 1 / tuning.HEAP_EXCESS) / 2 * heaps.counts
        if not unexplained.all():
            at = heaps.at.copy()
            at[at] = unexplained
            heaps = heaps._replace(at=at) if at.any() else None
            continue
        # Unless values are rounded to cells, a density gives a tie no chance, so the heaps stand.
        if not step or apart.sample.intervals is None:
            return apart, heaps
        # A fit to all the rows may explain the heaps, and the other rows nearly as well.
        sample = whole._replace(spread=apart.sample.spread)
        together = _rank_by_cut(task, in_cells(sample, step, discrete))
        gain = apart.score(price) + heaps.log_likelihood() - together.score(price)
        if gain > len(masses) * (price + tuning.HEAP_COST):
            return apart, heaps
        return together, None
    sample = in_cells(whole, step, discrete)
    heaviest = int(sample.weights.argmax()) if sample.total > len(sample.x) else 0
    if sample.intervals is None and sample.weights[heaviest] > max(0.5 * sample.total, 2):
        raise ValueError(
            f"over half of x is {sample.x[heaviest]:g}, and the family cannot be fitted to the "
            "other values; pass more of them or, if x was rounded, pass resolution."
        )
    return _rank_by_cut(task, sample), None


def _held_values(families: list[core.DensityFamily], fixed: Any, components: Any) -> list[Shapes]:
    """Return each family's shapes, loc and scale, with NaN for those to be estimated."""
    mixtures = [one for one in families if isinstance(one, core.NormalMixture)]
    if components is not None and not (
        mixtures and isinstance(components, Integral) and 1 <= int(components) <= MAX_COMPONENTS
    ):
        raise ValueError(
            f"components is {components!r}; with 'normal_mixture', pass 1 to {MAX_COMPONENTS}."
        )
    if not isinstance(fixed, (Mapping, type(None))):
        raise TypeError(f"fixed is {fixed!r}; pass a dict such as {{'loc': 0}}.")
    names = [() if one in mixtures else parameter_names(one) for one in families]
    for key in fixed or ():
        if not any(key in some for some in names):
            known = ", ".join(dict.fromkeys(name for some in names for name in some))
            raise ValueError(f"fixed has {key!r}; the parameters are {known or 'all free'}.")
    return [_held(one, some, fixed or {}) for one, some in zip(families, names, strict=True)]


def _held(family: core.DensityFamily, names: tuple[str, ...], fixed: Mapping[str, float]) -> Shapes:
    own = isinstance(family, UserFamily)
    held = [nan] * len(family.shapes) + ([0.0, 1.0] if own or family.discrete else [nan, nan])
    if isinstance(family, CircularFamily):
        held[-1] = 1.0  # radians
    ranges = [*family.shapes.values(), (-np.inf, np.inf), (0.0, np.inf)]
    for j, name in enumerate(names):
        if name not in fixed:
            continue
        low, high = ranges[j]
        whole = name in family.integers or (name == "loc" and family.discrete)
        wanted = f"a {'whole ' * whole}number between {low:g} and {high:g}"
        held[j] = require_between(fixed[name], f"fixed[{name!r}]", low, high, wanted)
        open_range = j >= len(family.shapes) or not isinstance(family, core.Foreign)
        if (whole and held[j] % 1) or np.isinf(held[j]) or (open_range and held[j] in ranges[j]):
            raise ValueError(f"fixed[{name!r}] is {fixed[name]!r}; pass {wanted}.")
    return tuple(held)


def _entries(
    family: core.DensityFamily, sample: Sample, held: Shapes, components: int | None, robust: bool
) -> list[Entry]:
    size = sum(map(isnan, held))
    if isinstance(family, core.NormalMixture):
        solutions = fit_mixtures(sample, components, contest.price(sample))
        entries = [Entry(one, one.setting.held) for one in solutions]
    elif sample.total < size:
        raise ValueError(
            f"x has {sample.total:g} observations for the {size} parameters of {family.name}; "
            "pass more, or hold some with fixed. Weights are counts."
        )
    else:
        with hushed(family):
            solution = solve(family, sample, held)
        entries = [] if solution is None else [Entry(solution, held)]
    entries = [one for one in entries if one.solution.score > -np.inf]
    if robust:
        return entries
    plain = ((one, *plain_estimate(one.solution)) for one in entries)
    return [Entry(new, old.held, upsilon, old.solution) for old, new, upsilon in plain]
