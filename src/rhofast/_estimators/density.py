"""`density`: check the arguments, and estimate a smooth density."""

from math import inf, pi
from typing import Any

import numpy as np

from rhofast._data.frames import EXACT, column_names, is_frame
from rhofast._data.rows import require_aligned
from rhofast._data.validation import real_array, refuse, require_finite, weight_array
from rhofast._densities.histogram import effective_counts
from rhofast._results.density import Density
from rhofast._smoothers.density.estimate import estimate
from rhofast._smoothers.density.islands import islands
from rhofast._smoothers.density.warp import Ends


def density(x: Any, *, bounds: Any = None, weights: Any = None) -> Density:
    """Estimate a smooth density in one or two dimensions, with a bandwidth for each place.

    The sample is binned on an `asinh` scale, and Gaussian kernels are weighted at each place by
    the Goldenshluger-Lepski rule. Hard edges, rounding and heaps are detected.

    Parameters
    ----------
    x : array_like or data frame, of shape (n,), (n, 1) or (n, 2)
        One row for each observation. `scipy.stats.gaussian_kde` takes the transpose.
    bounds : (low, high), or one such pair for each column, optional
        The density is zero outside them. None or an infinity leaves a side open.
    weights : array_like, optional
        Whole numbers are counts. Any others are relative.

    Returns
    -------
    Density
        With `pdf`, `logpdf`, `cdf`, `ppf`, `rvs`, `plot` and `summary`.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> fit = rhofast.density(np.random.default_rng(1).exponential(size=5000), bounds=(0, None))
    >>> fit.pdf([-1, 0.5, 2]).round(1).tolist()
    [0.0, 0.6, 0.1]
    """
    require_aligned(x=x, weights=weights)
    names = [str(name) for name in column_names(x, "x")] if is_frame(x) else None
    values = real_array(x, "x", (1, 2))
    if values.ndim == 2 and values.shape[1] not in (1, 2):
        remedy = "pass x.T" if len(values) in (1, 2) else "choose one or two columns"
        raise ValueError(
            f"x has shape {values.shape}, but density takes a row for each observation, "
            f"as (n,) or (n, 2); {remedy}."
        )
    if len(values) < 2:
        raise ValueError(f"x has {len(values)} rows; pass at least 2.")
    columns = np.ascontiguousarray(values.reshape(len(values), -1).T)
    limits, counts = _read_bounds(bounds, len(columns)), None
    if weights is not None:
        given = weight_array(weights, "weights", len(values), "row of x")
        require_finite(values, "x")
        # Floats this large are all whole. Dividing by π keeps them from passing for counts.
        if given.max() >= EXACT:
            given = given / given.max() / pi
        columns, counts = columns.compress(given > 0, axis=1), effective_counts(given[given > 0])[0]
    for k, (column, (low, high)) in enumerate(zip(columns, limits, strict=True)):
        least, most = float(column.min()), float(column.max())
        if not most - least < inf:
            require_finite(values, "x")
            raise ValueError("x spans more than a float can hold; rescale it.")
        if least < low or most > high:
            whole = values.reshape(len(values), -1)[:, k]
            refuse((whole < low) | (whole > high), "x", "out-of-bounds", "widen bounds")
        if most - least <= 4 * np.spacing(abs(most)):
            which = "x" if len(columns) == 1 else f"column {k} of x"
            raise ValueError(f"{which} is always {most:g}, so it has no density; pass varied rows.")
    # The engine removes correlation by shearing the second axis, which must then have no bounds.
    swapped = len(limits) == 2 and limits[0] == (-inf, inf) != limits[1]
    order = slice(None, None, -1 if swapped else 1)
    sample = np.ascontiguousarray(columns[order]), counts, limits[order]
    found = estimate(*sample)
    return Density(found, islands(found, *sample), order, len(values), names)


def _read_bounds(bounds: Any, d: int) -> list[Ends]:
    if bounds is None:
        return [(-inf, inf)] * d
    wanted = "(low, high)" if d == 1 else "a (low, high) for each column, like [(0, None), (0, 1)],"
    error = ValueError(f"bounds is {bounds!r}; pass {wanted} with low < high.")
    try:
        pairs = [bounds] if d == 1 and len(bounds) == 2 else list(bounds)
        limits = [
            (-inf if low is None else float(low), inf if high is None else float(high))
            for low, high in ((None, None) if pair is None else pair for pair in pairs)
        ]
    except TypeError, ValueError:
        raise error from None
    if len(limits) != d or not all(low < high for low, high in limits):
        raise error
    return limits
