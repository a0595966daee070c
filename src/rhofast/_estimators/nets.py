"""ρ-estimation on a finite net of candidates that the caller supplies."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import (
    Floats,
    Indices,
    finite_array,
    real_array,
    refuse,
    require_between,
    require_choice,
    require_finite,
    require_memory,
    weight_array,
)
from rhofast._rho.chunked import ChunkedNet
from rhofast._rho.minimax import PrunedSearch
from rhofast._rho.statistic import Net, affinities
from rhofast._split import is_chunked
from rhofast._threads import count_workers

_MASS_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of `select`.

    Attributes
    ----------
    index : int
        The candidate with the least Υ; the lowest index among ties.
    upsilon : float
        Its Υ. Zero means that no rival beats it.
    challenger : int
        The rival at which that Υ is reached, which can be `index` itself.
    near_minimizers : ndarray of int
        Every candidate whose Υ is at most `upsilon + slack`, in increasing order.
    """

    index: int
    upsilon: float
    challenger: int
    near_minimizers: Indices


def pairwise(
    log_density: ArrayLike,
    *,
    psi: Literal["sqrt", "tanh"] = "sqrt",
    affinity: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    workers: int = 1,
) -> Floats:
    """Compute the statistic T for every pair of candidates.

    Parameters
    ----------
    log_density : array_like or Dask array, shape (m, n)
        `log_density[j, i]` is log t_j(X_i). Both infinities are legal; 0/0 and ∞/∞ count as 1.
    psi : {"sqrt", "tanh"}
        "sqrt" is equations (17)-(18) of Baraud, Birgé and Sart: T[j, k] is
        Σ_i ψ(√(t_k/t_j)(X_i)) / √2 + (A[k, j] - A[j, k]) / 2, with ψ(u) = (u - 1) / √(1 + u²).
        "tanh" is Baraud and Birgé's later Σ_i tanh((l_k - l_j) / 4), which needs no A.
    affinity : array_like, shape (m, m), optional
        A, as `rhofast.affinity` computes it. Without it that term is zero, which is exact for
        shifts of one symmetric law.
    weights : array_like, shape (n,), optional
        How many times each observation counts. They do not scale `affinity`.
    workers : int
        Threads to use, or -1 for every core. The result does not depend on it.

    Returns
    -------
    ndarray, shape (m, m)
        T, which is antisymmetric. T[j, k] > 0 means that the data prefer k to j.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Baraud and Birgé (2018), Rho-estimators revisited.

    Examples
    --------
    >>> from rhofast import pairwise
    >>> pairwise([[0.0, 0.0], [0.0, -float("inf")]], psi="tanh").round(12).tolist()
    [[0.0, -1.0], [1.0, 0.0]]
    """
    net = _checked_net(log_density, psi, affinity, weights, workers)
    count = len(net.log_density)
    require_memory(8 * count**2, f"T for {count} candidates", "select() needs no such matrix")
    if not isinstance(net, ChunkedNet):
        _refuse_nan(net.log_density)
        return net.matrix()
    result = net.matrix()  # one reading of the chunks serves for the check too
    if count == 1 or np.isnan(result).any():
        _refuse_nan(net.log_density)
    return result


def select(
    log_density: ArrayLike,
    *,
    penalty: ArrayLike | None = None,
    slack: float | None = None,
    psi: Literal["sqrt", "tanh"] = "sqrt",
    affinity: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    workers: int = 1,
) -> Selection:
    """Find the ρ-estimator of a finite net, exactly, without computing all of T.

    It minimises Υ(j) = max_k (T[j, k] - penalty[k]) + penalty[j]: equation (76) of Baraud,
    Birgé and Sart.

    Parameters
    ----------
    log_density, psi, affinity, weights, workers
        As in `pairwise`.
    penalty : array_like, shape (m,), optional
        A finite penalty for each candidate.
    slack : float, optional
        How far above the least Υ a member of `near_minimizers` may be; by default only ties are.
        Equation (22) has 35.7. Each member costs a row of T.

    Returns
    -------
    Selection
        The chosen candidate's `index`, its Υ, and the candidates that are nearly as good.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> x, centres = np.array([0.9, 1.0, 1.1, 1.2, 1e8]), np.arange(4.0)
    >>> rhofast.select(-0.5 * ((x - centres[:, None]) / 0.2) ** 2).index
    1
    """
    net = _checked_net(log_density, psi, affinity, weights, workers, reread=True)
    count = len(net.log_density)
    costs = np.zeros(count)
    if penalty is not None:
        costs = finite_array(penalty, "penalty", (count,), "candidate")
    slack = require_between(0 if slack is None else slack, "slack", 0, np.inf, "zero or more")
    search = PrunedSearch(net, costs, slack)
    # The tournament reads every entry, so it finds a NaN without a pass of its own.
    champion = search.knockout()
    if champion is None or count == 1:
        _refuse_nan(net.log_density)
    members = search.run(champion or 0)
    index = int(members[np.argmin(search.upsilon[members])])
    upsilon = abs(float(search.upsilon[index]))  # abs turns -0.0 into 0.0
    return Selection(index, upsilon, int(search.challengers[index]), members)


def affinity(density: ArrayLike, *, n_samples: float, measure: ArrayLike | None = None) -> Floats:
    """Compute the `affinity` argument of `pairwise` and `select`, for identical observations.

    A[j, k] = n_samples * ρ(t_j, (t_j + t_k) / 2), where ρ is the Hellinger affinity. For
    observations with different laws, add up one call for each law.

    Parameters
    ----------
    density : array_like, shape (m, cells)
        Each candidate's cell probabilities or, with `measure`, its density on a grid.
    n_samples : float
        The number of observations, or the sum of their weights.
    measure : array_like, shape (cells,), optional
        The quadrature weights of the grid, or the widths of the cells.

    Returns
    -------
    ndarray, shape (m, m)
        A, which is not symmetric.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> from rhofast import affinity
    >>> affinity([[1.0, 0.0], [0.5, 0.5]], n_samples=10).round(3).tolist()
    [[10.0, 8.66], [9.659, 10.0]]
    """
    mass = _candidates(density, "density")
    n_samples = require_between(n_samples, "n_samples", 1e-300, 1e300, "a positive number")
    require_finite(mass, "density")
    refuse(mass < 0, "density", "negative", "pass densities, not their logs")
    if measure is not None:
        mass = mass * weight_array(measure, "measure", mass.shape[1], "column of density")
    totals = mass.sum(axis=1)
    worst = int(np.argmax(np.abs(totals - 1)))
    if abs(totals[worst] - 1) > _MASS_TOLERANCE:
        raise ValueError(
            f"density[{worst}] has total mass {totals[worst]:.4g}, not 1; pass the quadrature "
            "weights as measure, and use a grid that covers and resolves every candidate."
        )
    require_memory(8 * len(mass) ** 2, f"A for {len(mass)} candidates", "psi='tanh' needs none")
    return affinities(mass, n_samples)


def _candidates(values: ArrayLike, name: str) -> Floats:
    array = real_array(values, name, (2,))
    if not array.size:
        raise ValueError(f"{name} has shape {array.shape}; pass at least one row and one column.")
    return np.ascontiguousarray(array)


def _refuse_nan(log_density: Floats) -> None:
    if np.isnan(log_density.max()):
        # Of a Dask array, only each row's maximum is brought back.
        seen = log_density.max(axis=1) if is_chunked(log_density) else log_density
        refuse(np.isnan(np.asarray(seen)), "log_density", "NaN", "use -inf for a zero density")


def _chunks(log_density: Any, reread: bool) -> Any:
    """Return a Dask array with whole columns in each chunk, in memory if it is to be reread."""
    if log_density.ndim != 2 or log_density.dtype.kind not in "iuf" or not log_density.size > 0:
        raise ValueError(
            f"log_density is a Dask array of {log_density.dtype} with shape {log_density.shape}; "
            "pass a real, 2-D one whose chunk sizes are known."
        )
    whole = log_density.rechunk({0: -1})
    return whole.persist() if reread else whole


def _checked_net(
    log_density: ArrayLike,
    psi: str,
    affinity: ArrayLike | None,
    weights: ArrayLike | None,
    workers: int,
    reread: bool = False,
) -> Net:
    require_choice(psi, "psi", ("sqrt", "tanh"))
    chunked = is_chunked(log_density)
    values = _chunks(log_density, reread) if chunked else _candidates(log_density, "log_density")
    count, n_samples = values.shape
    if affinity is not None:
        if psi == "tanh":
            raise ValueError("affinity has no part in psi='tanh'; drop it or pass psi='sqrt'.")
        affinity = finite_array(affinity, "affinity", (count, count), "pair of candidates")
    if weights is not None:
        weights = weight_array(weights, "weights", n_samples, "observation")
        require_between(float(weights.max()), "the largest weight", 0, 1e290, "smaller weights")
    kind = ChunkedNet if chunked else Net
    return kind(values, psi == "tanh", affinity, weights, count_workers(workers))
