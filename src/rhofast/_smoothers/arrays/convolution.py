"""A family of convolution kernels, for the oracle rule.

D has the spectrum K̂_ν (K̂_θ - 1) Ŷ, so its variance is one sum over the stored spectra, and so is
its 2-norm when the target is the whole torus. Other norms need an inverse transform. That also
yields the function g that attains the norm, and <g, D> bounds the norm for every other θ in one
more sum.
"""

from collections.abc import Sequence
from math import ceil, inf, prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofast._data.validation import Floats, Indices, Singles, require_memory
from rhofast._dispatch import core
from rhofast._smoothers.arrays.torus import Torus
from rhofast._smoothers.rule import Rule
from rhofast._threads import ordered_map

_SEED = 20090101


class Spectra:
    """The kernels' spectra on a torus, and the noise that each lets through."""

    def __init__(self, torus: Torus, kernels: Sequence[Floats], workers: int) -> None:
        size = prod(torus.spectrum_shape)
        require_memory(
            4 * size * (len(kernels) * torus.n_planes + 40),
            f"a family of {len(kernels)} kernels on {' x '.join(map(str, torus.shape))} cells",
            "use fewer kernels, or smooth()",
        )
        self.torus, self.workers = torus, workers
        self.stored = np.empty((len(kernels), torus.n_planes, size), np.float32)
        self.weights = (torus.multiplicity() / prod(torus.shape)).astype(np.float32)
        mask = np.zeros(torus.shape, np.float32)
        mask[torus.target] = 1
        self.mask, self.n_target = mask.ravel(), int(np.count_nonzero(mask))
        self.whole = self.n_target == mask.size

        def store(index: int) -> tuple[float, float]:
            spectrum, planes = torus.spectrum(kernels[index]), self.stored[index]
            np.subtract(spectrum.real, 1, out=planes[0], casting="same_kind")
            if torus.n_planes == 2:
                planes[1] = spectrum.imag
            weights = self.power(index, 1) * self.weights
            return float(weights.sum()), float(self.sums([index], 1, weights[None])[0, 0])

        second, fourth = np.array(list(ordered_map(store, range(len(kernels)), workers))).T
        self.deviation = np.sqrt(second)
        self.freedom = np.maximum(self.n_target * second**2 / fourth, 1)

    def power(self, index: int, offset: float) -> Singles:
        """Return |K̂|² for an offset of 1, or |K̂ - 1|² for 0."""
        planes = self.stored[index]
        result = np.square(planes[0] + np.float32(offset))
        return result if len(planes) == 1 else result + np.square(planes[1])

    def sums(self, rows: Any, offset: float, weights: Singles, square: bool = True) -> Floats:
        out = np.empty((len(rows), len(weights) if square else 1))
        core.spectral_sums(self.stored, np.asarray(rows, np.intp), offset, weights, square, out)
        return out

    def times(self, index: int, base: NDArray[Any]) -> NDArray[Any]:
        out = np.empty_like(base)
        core.spectral_product(self.stored[index], base.view(np.float32), out.view(np.float32))
        return out

    def residual(self, index: int, base: NDArray[Any]) -> NDArray[Any]:
        """Return (K̂ - 1) times base."""
        planes = self.stored[index]
        return base * (planes[0] if len(planes) == 1 else planes[0] + 1j * planes[1])

    def field(self, index: int, base: NDArray[Any]) -> Singles:
        return self.torus.inverse(self.times(index, base)).ravel()

    def norms(self, rows: Any, base: NDArray[Any], p: float) -> Floats:
        """Return the norm on the target of each kernel applied to the spectrum `base`."""
        if p == 2 and self.whole:
            return np.sqrt(self.sums(rows, 1, (_squared(base) * self.weights)[None])[:, 0])

        def norm(index: int) -> float:
            return core.norm(self.field(index, base), self.mask, self.n_target, p)

        return np.array(list(ordered_map(norm, rows, self.workers)))

    def transform(self, values: Floats) -> NDArray[Any]:
        coefficients = self.torus.forward(self.torus.extend(values))
        return coefficients.astype(np.complex64 if np.iscomplexobj(coefficients) else np.float32)


def _squared(values: NDArray[Any]) -> Singles:
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2


class Convolutions:
    """The kernels applied to one array, in units of its noise."""

    def __init__(self, spectra: Spectra, values: Floats, rule: Rule, noise: float) -> None:
        self.spectra, self.rule, self.noise = spectra, rule, noise
        self.data = spectra.transform(values)
        self.weights = np.stack([spectra.weights, spectra.weights * _squared(self.data)])
        self.penalties = noise * rule.penalty(spectra.deviation, spectra.freedom)

    def _thresholds(self, variances: Floats, rivals: Indices | int) -> Floats:
        return self.noise * self.rule.threshold(np.sqrt(variances), self.spectra.freedom[rivals])

    def excesses(self, own: int, rivals: Indices, floor: float) -> Floats:
        spectra, p = self.spectra, self.rule.p
        variances, energies = spectra.sums(rivals, 1, self.weights * spectra.power(own, 0)).T
        thresholds = self._thresholds(variances, rivals)
        # Up to p = 2, no norm on the target exceeds this.
        result = np.sqrt(energies * len(spectra.mask) / spectra.n_target) - thresholds
        if p != 2 or not spectra.whole:
            unsettled = (result >= floor) | (p > 2)
            norms = spectra.norms(rivals[unsettled], spectra.residual(own, self.data), p)
            result[unsettled] = norms - thresholds[unsettled]
        return result

    def lower_bounds(self, own: int, rival: int, others: Indices) -> Floats:
        spectra, p = self.spectra, self.rule.p
        variances, energies = spectra.sums(others, 0, self.weights * spectra.power(rival, 1)).T
        norms = np.sqrt(energies) if p >= 2 and spectra.whole else np.zeros(len(others))
        if p != 2 or not spectra.whole:
            field = spectra.field(rival, spectra.residual(own, self.data)) * spectra.mask
            witness = spectra.torus.forward(_dual(field, p, spectra.n_target))
            weights = spectra.times(rival, self.data) * witness.conj() * spectra.weights
            planes = np.stack([weights.real, -weights.imag][: spectra.torus.n_planes])
            inner = spectra.sums(others, 0, planes, square=False)[:, 0] * len(field)
            norms = np.maximum(norms, np.abs(inner))
        # Held under single precision's rounding, so that a bound never passes the value.
        return norms * (1 - 1e-5) - self._thresholds(variances, rival)


def _dual(field: Singles, p: float, n_target: int) -> Singles:
    """Return g such that g . field is the field's norm, and g . other is at most the other's."""
    sizes = np.abs(field)
    peak = int(sizes.argmax())
    result = np.zeros_like(field)
    if p > 100 or not sizes[peak]:
        result[peak] = n_target ** (-1 / p) if sizes[peak] else 0
        return result
    sizes /= sizes[peak]
    result = np.sign(field) * sizes ** np.float32(p - 1)
    return result / np.float32(n_target * (float(np.abs(result) @ sizes) / n_target) ** (1 - 1 / p))


def simulate_kappa(spectra: Spectra, shape: tuple[int, ...], p: float, delta: float) -> float:
    """Return the κ of equation (19), from seeded draws of pure noise."""
    rng, rows = np.random.default_rng(_SEED), range(len(spectra.stored))
    floor = 1 / sqrt(spectra.n_target)
    deviations = [
        np.sqrt(spectra.sums(rows, 1, (spectra.weights * spectra.power(own, 0))[None])[:, 0])
        for own in rows
    ]
    n_draws, maxima = ceil(4 / delta), []
    for _ in range(n_draws):
        noise, pairs = spectra.transform(rng.standard_normal(shape)), -inf
        for own, deviation in enumerate(deviations):
            norms = spectra.norms(rows, spectra.residual(own, noise), p)
            pairs = max(pairs, (norms / np.maximum(deviation, floor)).max())
        maxima += [pairs, (spectra.norms(rows, noise, p) / spectra.deviation).max()]
    # The two chances in (19) add up, so pool the two maxima and leave delta * n_draws above.
    return float(np.sort(maxima)[-int(delta * n_draws)])
