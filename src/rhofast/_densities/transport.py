"""Bend Gaussian points into draws from a smooth posterior, with no sampler.

A polynomial map takes a standard Gaussian point z to the parameters. If the log ratio of the
posterior to the law of those images is a Hermite polynomial h(z) of degree k, then moving z by the
gradient of h / k removes it, to first order. So a few such corrections take in the skewness, the
tails and the curved ridges that Wald's limits miss. What is left of the ratio says if they have.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from math import inf, sqrt, tau
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import HUGE, TINY, Floats, Indices

_DEGREE = 4
_MOST_COORDINATES = 5  # past which the polynomial has too many terms to be cheaper than a sampler
_N_DRAWS = 2048
_PROBES_EACH = 5  # points at which the posterior is evaluated, for each term
_WIDER = 1.05  # than Gaussian points are the probes, since the limits lie in the tails
_ROUNDS = 8
_REACH = 2.0  # of a log ratio, past which a correction of first order would overshoot
_CLOSE = 0.1  # the deviation of the log ratio, under which the limits are as good as a sampler's


class Polynomials(NamedTuple):
    """Tables of the products of Hermite polynomials, in some number of coordinates."""

    at_probes: Floats
    slopes: Floats  # a row for each probe and coordinate
    energies: Floats  # |z|^2 / 2 at the probes
    fitter: Floats  # from values at the probes to coefficients
    degrees: Floats  # of each term, with 1 for the constant
    at_draws: Floats


def _gaussian_points(count: int, size: int) -> Floats:
    """Return evenly spread points of mean 0 and covariance 1: Box and Muller's, of a lattice."""
    n_pairs, root = (size + 1) // 2, 2.0
    for _ in range(40):  # the golden ratio's kin, whose powers are far from any fraction
        root = (1 + root) ** (1 / (2 * n_pairs))
    ranks = np.arange(count // 2) + 0.5
    cube = np.outer(ranks, np.append(2 / count, root ** -np.arange(1.0, 2 * n_pairs))) % 1
    pairs = np.sqrt(-2 * np.log(cube[:, ::2])) * np.exp(1j * tau * cube[:, 1::2])
    points = np.vstack([pairs, -pairs]).view(float)[:, :size]
    return np.linalg.solve(np.linalg.cholesky(points.T @ points / len(points)), points.T).T


@cache
def _polynomials(size: int) -> Polynomials:
    listed = [one[::-1] for one in product(range(_DEGREE + 1), repeat=size) if sum(one) <= _DEGREE]
    powers = np.array(sorted(listed, key=sum))  # 1, then each coordinate, and so on

    def table(points: Floats, powers: Indices) -> Floats:
        singly = np.polynomial.hermite_e.hermevander(points, _DEGREE)
        return np.ascontiguousarray(singly[:, np.arange(size), powers].prod(axis=-1))

    probes = _WIDER * _gaussian_points(_PROBES_EACH * len(powers), size)
    at_probes = table(probes, powers)
    # The derivative of the k-th Hermite polynomial is k times the one before it.
    slopes = table(probes, powers - np.eye(size, dtype=np.intp)[:, None]) * powers.T
    return Polynomials(
        at_probes, slopes.reshape(-1, len(powers)), (probes**2).sum(axis=1) / 2,
        np.linalg.pinv(at_probes), np.maximum(powers.sum(axis=1), 1.0),
        table(_gaussian_points(_N_DRAWS, size), powers),
    )  # fmt: skip


def transported(
    log_density: Callable[[Floats], Floats], point: Floats, basis: Floats
) -> Floats | None:
    """Return draws from a density, or None if it is too far from Gaussian.

    `point` is near its mode, and the rows of `basis` are about a standard error long.
    """
    size = len(point)
    if size > _MOST_COORDINATES:
        return None
    tables, last, sign = _polynomials(size), inf, np.sign(np.linalg.det(basis))
    coefficients = np.zeros((len(tables.degrees), size))
    coefficients[0], coefficients[1 : size + 1] = point, basis
    for _ in range(_ROUNDS):
        jacobians = (tables.slopes @ coefficients).reshape(-1, size, size)
        volumes = np.maximum(np.linalg.det(jacobians) * sign, TINY)
        ratios = log_density(tables.at_probes @ coefficients) + np.log(volumes) + tables.energies
        # Where the map folds or leaves the support, the ratio is as low as any can be.
        ratios = np.maximum(ratios, -HUGE)
        ratios = (ratios - np.sort(ratios)[len(ratios) // 2]).clip(-_REACH, _REACH)
        ratios -= ratios.sum() / len(ratios)
        deviation = sqrt(ratios @ ratios / len(ratios))
        if not 0 < deviation < last:
            return None
        moves = (tables.slopes @ (tables.fitter @ ratios / tables.degrees)).reshape(-1, size)
        coefficients += tables.fitter @ np.vecmat(moves, jacobians) / (1 + deviation)
        if deviation < _CLOSE:
            return tables.at_draws @ coefficients
        last = deviation
    return None
