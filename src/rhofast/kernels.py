"""Families of convolution kernels for `rhofast.select_kernel`.

All are built from one function g on [-1/2, 1/2] that meets assumption G of Goldenshluger and
Lepski: a polynomial times (1 - 4x²)², with integral 1 and `order` vanishing moments. A bandwidth
is the full width of g's support, in cells. Order 1 is the positive biweight kernel, whose standard
deviation is 0.19 bandwidths.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from math import comb, prod, radians
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import (
    Floats,
    real_array,
    refuse,
    require_between,
    require_finite,
    require_memory,
)
from rhofast._smoothers.blocks import Partition, partitions_of_subsets
from rhofast._smoothers.sphere import complement, half_sphere

__all__ = [
    "Family",
    "Parameters",
    "anisotropic",
    "direction_net",
    "isotropic",
    "multi_index",
    "profile",
    "single_index",
]

_LEAST_DETERMINANT = 0.5  # of the directions; the paper's η, which keeps them well apart


class Parameters(NamedTuple):
    """What describes one kernel: the θ of equation (32) of Goldenshluger and Lepski.

    Attributes
    ----------
    partition : tuple of tuple of int
        The rows of `directions` in each additive term.
    directions : ndarray, shape (ndim, ndim)
        Unit rows.
    bandwidths : tuple of float
        The full width along each row, in cells.
    """

    partition: Partition
    directions: Floats
    bandwidths: tuple[float, ...]


class Family(list[Floats]):
    """A list of kernels, as the functions of this module return. `+` joins two families.

    Attributes
    ----------
    parameters : list of Parameters
        What describes each kernel.
    """

    def __init__(self, kernels: Iterable[Floats], parameters: Iterable[Parameters]) -> None:
        super().__init__(kernels)
        self.parameters = list(parameters)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Family):
            return [*self, *other]
        return Family([*self, *other], self.parameters + other.parameters)

    def __iadd__(self, other: Any) -> Any:
        return self + other


def profile(bandwidth: float, order: int = 1) -> Floats:
    """Return g on the cells of its support, with exactly vanishing discrete moments.

    Parameters
    ----------
    bandwidth : float
        The full width in cells, at least 1.
    order : int
        The number of vanishing moments, from 0 to 11. Above 1, a kernel has negative parts.

    Returns
    -------
    ndarray
        A centred kernel of odd length that sums to 1.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> from rhofast.kernels import profile
    >>> profile(4).round(3).tolist()
    [0.265, 0.471, 0.265]
    """
    (bandwidth,), order = _widths([bandwidth], "bandwidth"), _whole(order, "order", 0, 11)
    require_memory(int(80 * bandwidth), "this kernel", "use a smaller bandwidth")
    radius = _radius(bandwidth / 2)
    return _sampled(bandwidth, order)(np.arange(-radius, radius + 1.0))


def isotropic(ndim: int, bandwidths: ArrayLike, *, order: int = 1) -> Family:
    """Return one product kernel for each bandwidth, which all axes share.

    Parameters
    ----------
    ndim : int
        The number of axes, from 1 to 4.
    bandwidths : array_like
        Full widths in cells, each at least 1.
    order : int
        The number of vanishing moments, from 0 to 11. Above 1, a kernel has negative parts.

    Returns
    -------
    Family
        The kernels, in the order of `bandwidths`.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> from rhofast import kernels
    >>> [kernel.shape for kernel in kernels.isotropic(2, [3, 9])]
    [(3, 3), (9, 9)]
    """
    ndim, widths = _whole(ndim, "ndim", 1, 4), _widths(bandwidths, "bandwidths")
    whole = (tuple(range(ndim)),)
    return _build((Parameters(whole, np.eye(ndim), (h,) * ndim) for h in widths), 1, order)


def anisotropic(ndim: int, bandwidths: ArrayLike, *, order: int = 1) -> Family:
    """Return a product kernel for every way to give each axis one of the bandwidths.

    Parameters
    ----------
    ndim : int
        The number of axes, from 1 to 4.
    bandwidths : array_like
        Full widths in cells, each at least 1.
    order : int
        The number of vanishing moments, from 0 to 11. Above 1, a kernel has negative parts.

    Returns
    -------
    Family
        `len(bandwidths) ** ndim` kernels. The last axis varies fastest.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> from rhofast import kernels
    >>> [kernel.shape for kernel in kernels.anisotropic(2, [3, 9])]
    [(3, 3), (3, 9), (9, 3), (9, 9)]
    """
    ndim = _whole(ndim, "ndim", 1, 4)
    return multi_index(ndim, bandwidths, 1, partitions=[[range(ndim)]], order=order, shared=False)


def single_index(
    ndim: int, bandwidths: ArrayLike, width: float, *, directions: Any = 10, order: int = 1
) -> Family:
    """Return kernels that are narrow along one direction and `width` wide across it.

    Parameters
    ----------
    ndim : int
        The number of axes, from 1 to 4.
    bandwidths : array_like
        Full widths along the direction, in cells.
    width : float
        The full width across it.
    directions : array_like or float
        Rows, or the step of a net in degrees.
    order : int
        The number of vanishing moments, from 0 to 11. Above 1, a kernel has negative parts.

    Returns
    -------
    Family
        A kernel for each direction and bandwidth.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> from rhofast import kernels
    >>> family = kernels.single_index(2, [3, 5], 15, directions=45)
    >>> len(family), family.parameters[0].bandwidths
    (8, (3.0, 15.0))
    """
    ndim, widths = _whole(ndim, "ndim", 1, 4), _widths(bandwidths, "bandwidths")
    (width,), whole = _widths([width], "width"), (tuple(range(ndim)),)
    frames = (np.vstack([row, complement(row[None])]) for row in _directions(ndim, directions))
    return _build(
        (Parameters(whole, E, (h,) + (width,) * (ndim - 1)) for E in frames for h in widths),
        width,
        order,
    )


def multi_index(
    ndim: int,
    bandwidths: ArrayLike,
    width: float,
    *,
    directions: Any = None,
    partitions: Iterable[Iterable[Iterable[int]]] | None = None,
    order: int = 1,
    shared: bool = True,
) -> Family:
    """Return the additive multi-index kernels of equation (32).

    Parameters
    ----------
    ndim : int
        The number of axes, from 1 to 4.
    bandwidths : array_like
        Full widths in cells, each at least 1.
    width : float
        The paper's unit length, in cells: how far each term averages across its own indices.
    directions : array_like or float, optional
        Rows, or the step of a net in degrees. E runs over every `ndim` of them with a determinant
        of at least 1/2. By default E is the identity.
    partitions : list of partitions, optional
        Each is a list of blocks of range(ndim). By default, all of them.
    order : int
        The number of vanishing moments, from 0 to 11. Above 1, a kernel has negative parts.
    shared : bool
        Whether the indices of a block share a bandwidth, as they do in the paper's equation (35).

    Returns
    -------
    Family
        A kernel for each set of directions, partition and choice of bandwidths.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> from rhofast import kernels
    >>> [theta.partition for theta in kernels.multi_index(2, [3], 15).parameters]
    [((0, 1),), ((0,), (1,))]
    """
    ndim, widths = _whole(ndim, "ndim", 1, 4), _widths(bandwidths, "bandwidths")
    (width,) = _widths([width], "width")
    splits = _partitions(ndim, partitions)
    rows = np.eye(ndim) if directions is None else _directions(ndim, directions)
    require_memory(1000 * comb(len(rows), ndim), "this net of directions", "use fewer directions")

    def members() -> Iterator[Parameters]:
        for frame in map(np.array, itertools.combinations(rows, ndim)):
            if abs(np.linalg.det(frame)) < _LEAST_DETERMINANT - 1e-9:
                continue
            for split in splits:
                owner = {j: b if shared else j for b, block in enumerate(split) for j in block}
                for choice in itertools.product(widths, repeat=len(set(owner.values()))):
                    yield Parameters(split, frame, tuple(choice[owner[j]] for j in range(ndim)))

    return _build(members(), width, order)


def direction_net(ndim: int, step: float) -> Floats:
    """Return unit rows about `step` degrees apart, with one of each pair of opposites.

    Parameters
    ----------
    ndim : int
        The number of axes, from 1 to 4.
    step : float
        From 0.01 to 90 degrees.

    Returns
    -------
    ndarray, shape (directions, ndim)

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> from rhofast import kernels
    >>> kernels.direction_net(2, 45).round(2).tolist()
    [[1.0, 0.0], [0.71, 0.71], [0.0, 1.0], [-0.71, 0.71]]
    """
    ndim = _whole(ndim, "ndim", 1, 4)
    step = require_between(step, "the step between directions", 0.01, 90, "0.01 to 90 degrees")
    require_memory(int(100 * (180 / step) ** (ndim - 1)), "this net", "use a larger step")
    return half_sphere(ndim, radians(step))


@lru_cache(maxsize=256)
def _sampled(bandwidth: float, order: int) -> Callable[[Floats], Floats]:
    """Return g(t / bandwidth) / bandwidth, with its moments exact on the integers."""
    radius = _radius(bandwidth / 2)
    squares = (2 * np.arange(-radius, radius + 1) / bandwidth) ** 2
    powers = squares[:, None] ** np.arange(min(order // 2, radius) + 1)
    moments = powers.T * (1 - squares) ** 2 @ powers
    coefficients = np.linalg.solve(moments, np.eye(len(moments))[0])[::-1]

    def g(t: Floats) -> Floats:
        square = np.minimum((2 * t / bandwidth) ** 2, 1)
        return np.polyval(coefficients, square) * (1 - square) ** 2

    return g


def _radius(reach: float) -> int:
    """Return the last cell strictly inside a reach."""
    return max(int(np.ceil(reach - 1e-6)) - 1, 0)


def _terms(theta: Parameters, width: float) -> list[tuple[float, list[float]]]:
    """Return the sign and the widths of each product in (32)."""
    bandwidths = list(enumerate(theta.bandwidths))
    terms = [
        (1.0, [h if j in block else width for j, h in bandwidths]) for block in theta.partition
    ]
    if len(terms) > 1:
        terms.append((1.0 - len(terms), [width] * len(bandwidths)))
    return terms


def _build(members: Iterable[Parameters], width: float, order: int) -> Family:
    order = _whole(order, "order", 0, 11)
    plans, n_bytes = [], 0
    for theta in members:
        terms = _terms(theta, width)
        widest = np.max([widths for _, widths in terms], axis=0)
        radii = [_radius(reach) for reach in np.abs(np.linalg.inv(theta.directions)) @ widest / 2]
        n_bytes += 20_000 + 8 * prod(2 * radius + 1 for radius in radii)
        require_memory(n_bytes, "this family", "use fewer or narrower kernels")
        plans.append((theta, terms, radii))
    if not plans:
        raise ValueError("no set of these directions is independent enough; spread them out.")
    kernels = []
    for theta, terms, radii in plans:
        cells = np.ogrid[tuple(slice(-radius, radius + 1) for radius in radii)]
        indices: list[Any] = [
            sum(
                weight * axis
                for weight, axis in zip(row, cells, strict=True)
                if abs(weight) > 1e-12
            )
            for row in theta.directions
        ]
        kernel = np.zeros([2 * radius + 1 for radius in radii])
        for sign, widths in terms:
            factors = (_sampled(h, order)(index) for h, index in zip(widths, indices, strict=True))
            term = reduce(np.multiply, factors)
            kernel += sign * term / term.sum()  # normalising replaces the paper's factor |det E|
        kernels.append(kernel)
    return Family(kernels, [plan[0] for plan in plans])


def _whole(value: int, name: str, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= value <= high:
        raise ValueError(f"{name} is {value!r}; pass a whole number from {low} to {high}.")
    return int(value)


def _widths(values: ArrayLike, name: str) -> list[float]:
    widths = real_array(values, name, (1,))
    require_finite(widths, name)
    refuse(widths < 1, name, "too small", "a width is in cells, and at least 1")
    if not len(widths):
        raise ValueError(f"{name} is empty; pass at least one.")
    return widths.tolist()


def _directions(ndim: int, directions: Any) -> Floats:
    if np.ndim(directions) == 0:
        return direction_net(ndim, directions)
    rows = real_array(directions, "directions", (2,))
    require_finite(rows, "directions")
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if rows.shape[1] != ndim or not lengths.all():
        raise ValueError(f"directions must be nonzero rows of length {ndim}.")
    return rows / lengths


def _partitions(ndim: int, given: Iterable[Iterable[Iterable[int]]] | None) -> Sequence[Partition]:
    if given is not None:
        splits = [tuple(map(tuple, split)) for split in given]
        for split in splits or [()]:
            if sorted(itertools.chain(*split)) != list(range(ndim)) or not all(split):
                raise ValueError(f"partitions has {split}; blocks must split range({ndim}).")
        return splits
    return [one for one in partitions_of_subsets(range(ndim)) if sum(map(len, one)) == ndim]
