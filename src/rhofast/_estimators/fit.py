"""`fit`: check the arguments, fit each family, and build the result."""

import warnings
from collections.abc import Mapping
from math import isnan, nan
from numbers import Integral
from typing import Any, Literal

import numpy as np

from rhofast._data.validation import Floats, real_array, refuse, require_between, require_choice
from rhofast._densities import contest, tuning
from rhofast._densities.entry import Entry, parameter_names
from rhofast._densities.mixture import MAX_COMPONENTS, fit_mixtures
from rhofast._densities.plain import plain_estimate
from rhofast._densities.sample import (
    Sample,
    find_lattice,
    read_resolution,
    read_rows,
    read_sample,
)
from rhofast._densities.solve import solve
from rhofast._densities.starts import Shapes
from rhofast._dispatch import core
from rhofast._results.distribution import DistributionFit
from rhofast.families._catalogue import UserFamily, find_family
from rhofast.families._scipy import censored_intervals, hushed


def fit(
    family: Any,
    x: Any,
    *,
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
        The sample. For a callable it may have shape (n, d).
    fixed : dict, optional
        Parameters to hold, such as {"loc": 0}. In a list, each family takes those that it has.
    contamination : "auto" or None
        None drops the outlier component, leaving the plain ρ-estimator.
    weights : array_like, shape (n,), optional
        How many times each observation was made.
    resolution : float, optional
        The step to which x was rounded, or 0 for none. By default it is detected.
    bounds : dict, optional
        For a callable, the range of each parameter, in order. Ends may be infinite.
    components : int, optional
        The size of a normal mixture. By default it is selected.

    Examples
    --------
    >>> import rhofast
    >>> result = rhofast.fit("norm", [12.1, 13.0, 12.9, 11.2, 61.0])
    >>> result.params.round(1).tolist(), result.outliers.tolist()
    ([12.3, 0.7], [False, False, False, False, True])
    """
    require_choice(contamination, "contamination", ("auto", None))
    with np.errstate(all="ignore"):
        families, sample = _read(family, x, weights, bounds)
        helds = _held_values(families, fixed, components)
        sample = _with_resolution(sample, families, resolution)
        entries, failures = list[Entry](), list[str]()
        for one, held in zip(families, helds, strict=True):
            found = _entries(one, sample, held, components, contamination is not None)
            entries += found
            failures += [one.name] * (not found)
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
        if len(entries) > 1:
            solutions, sizes = [one.solution for one in entries], [one.size for one in entries]
            values = contest.upsilons(solutions, sizes, sample, contamination is not None)
            entries = [
                entries[j]._replace(upsilon=values[j]) for j in values.argsort(kind="stable")
            ]
        result = DistributionFit.build(entries, failures, sample)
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
    return result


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


def _read(family: Any, x: Any, weights: Any, bounds: Any) -> tuple[list[core.Family], Sample]:
    if bounds is None:
        listed = family if isinstance(family, (list, tuple)) and family else [family]
        return list(dict.fromkeys(map(find_family, listed))), read_sample(x, weights)
    if not callable(family) or hasattr(family, "cdf"):
        raise TypeError("bounds goes with a log density; to hold a parameter, pass fixed.")
    if censored_intervals(x) is not None:
        raise TypeError("x is censored, which needs a cdf; pass a scipy.stats.rv_continuous.")
    values = real_array(x, "x", (1, 2))
    sample = read_sample(values, weights) if values.ndim == 1 else read_rows(values, weights)
    return [UserFamily(family, bounds, sample.rows)], sample


def _with_resolution(sample: Sample, families: list[core.Family], resolution: Any) -> Sample:
    step = None if resolution is None else read_resolution(resolution)
    if any(one.discrete for one in families):
        if sample.intervals is not None or step not in (None, 1):
            raise ValueError("a discrete family takes neither censored x nor a resolution.")
        if (fractional := sample.x != np.rint(sample.x)).any():
            remedy = "a discrete family needs whole numbers"
            refuse(sample.by_row(sample.x, fractional), "x", "fractional", remedy)
        sample = sample._replace(spread=max(sample.spread, 1.0))
        return sample._replace(resolution=1.0, intervals=(sample.x - 0.5, sample.x + 0.5))
    if not sample.spread:
        raise ValueError("x is constant; a distribution needs at least two different values.")
    if isinstance(families[0], UserFamily):
        if step:
            raise ValueError("resolution needs a cdf; pass a scipy.stats.rv_continuous as family.")
        return sample
    if step is None:
        step = find_lattice(sample.exact())
    if (
        sample.intervals is not None
        and not np.isfinite(np.array(sample.intervals)).any(axis=1).all()
    ):
        raise ValueError(
            "x is all censored on one side, so no fit is best; pass some exact values."
        )
    if step >= tuning.FINEST_CELL * sample.spread:
        return sample.rounded(step)
    heaviest = int(sample.weights.argmax()) if sample.total > len(sample.x) else 0
    if not sample.censored and sample.weights[heaviest] > max(0.5 * sample.total, 2):
        raise ValueError(
            f"over half of x is {sample.x[heaviest]:g}, which no density can fit; fit the other "
            "values alone or, if x was rounded, pass resolution."
        )
    return sample


def _held_values(families: list[core.Family], fixed: Any, components: Any) -> list[Shapes]:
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


def _held(family: core.Family, names: tuple[str, ...], fixed: Mapping[str, float]) -> Shapes:
    own = isinstance(family, UserFamily)
    held = [nan] * len(family.shapes) + ([0.0, 1.0] if own or family.discrete else [nan, nan])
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
    family: core.Family, sample: Sample, held: Shapes, components: int | None, robust: bool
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
