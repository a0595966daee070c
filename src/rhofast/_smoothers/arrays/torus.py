"""Boundaries for convolution: each lays the array on a torus, where kernels commute."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import fft

from rhofast._data.validation import Floats


def _is_even(kernel: Floats, axis: int | None) -> bool:
    return bool(np.abs(kernel - np.flip(kernel, axis)).max() <= 1e-13 * np.abs(kernel).max())


class Torus:
    """Fourier transforms, scaled so that `multiplicity * |coefficient|²` sums to the energy."""

    def __init__(self, shape: tuple[int, ...], kernels: Sequence[Floats], boundary: str) -> None:
        self.fft = fft
        radii = np.max([kernel.shape for kernel in kernels], axis=0) // 2
        # A pair of kernels reaches twice as far as one.
        self.pads = [(0, 0)] * len(shape)
        self.output = self.target = tuple(slice(0, length) for length in shape)
        if boundary == "reflect":
            extras = [
                min(fft.next_fast_len(int(n + 4 * radius), True) - n, n) if radius else 0
                for n, radius in zip(shape, radii, strict=True)
            ]
            self.pads = [(extra // 2, extra - extra // 2) for extra in extras]
            self.output = self.target = tuple(
                slice(pad[0], pad[0] + n) for n, pad in zip(shape, self.pads, strict=True)
            )
        elif boundary == "valid":
            if (4 * radii >= shape).any():
                raise ValueError(
                    f"boundary='valid' leaves no cell where two kernels of radius {radii.tolist()} "
                    f"fit in shape {shape}; use narrower kernels, or boundary='reflect'."
                )
            self.output, self.target = (
                tuple(slice(int(r), int(n - r)) for n, r in zip(shape, reach, strict=True))
                for reach in (radii, 2 * radii)
            )
        self.shape = tuple(n + sum(pad) for n, pad in zip(shape, self.pads, strict=True))
        self.n_planes = 1 if all(_is_even(kernel, None) for kernel in kernels) else 2
        self.spectrum_shape = (*self.shape[:-1], self.shape[-1] // 2 + 1)

    def multiplicity(self) -> Floats:
        counts = np.full(self.spectrum_shape, 2.0)
        counts[..., 0] = 1
        if self.shape[-1] % 2 == 0:
            counts[..., -1] = 1
        return counts.ravel()

    def extend(self, values: Floats) -> Floats:
        return np.pad(values, self.pads, "symmetric")

    def forward(self, values: NDArray[Any]) -> NDArray[Any]:
        return self.fft.rfftn(values.reshape(self.shape), norm="ortho").ravel()

    def inverse(self, coefficients: NDArray[Any]) -> NDArray[Any]:
        """Transform back, overwriting the coefficients."""
        spectrum = coefficients.reshape(self.spectrum_shape)
        return self.fft.irfftn(spectrum, self.shape, norm="ortho", overwrite_x=True)

    def spectrum(self, kernel: Floats) -> NDArray[Any]:
        """Transform a kernel an axis at a time, so that its zero padding is mostly skipped."""
        result: NDArray[Any] = kernel
        for axis in reversed(range(kernel.ndim)):
            radius, length = kernel.shape[axis] // 2, self.shape[axis]
            source = result.swapaxes(axis, 0)
            wide = np.zeros((*result.shape[:axis], length, *result.shape[axis + 1 :]), result.dtype)
            wide.swapaxes(axis, 0)[: radius + 1] = source[radius:]
            wide.swapaxes(axis, 0)[length - radius :] = source[:radius]
            transform = self.fft.rfft if axis == kernel.ndim - 1 else self.fft.fft
            result = transform(wide, axis=axis, overwrite_x=True)
        return result.ravel()


class Mirror(Torus):
    """Reflection, for kernels even in every axis: cosine transforms, with no padding."""

    def __init__(self, shape: tuple[int, ...], kernels: Sequence[Floats]) -> None:
        super().__init__(shape, kernels, "periodic")
        self.spectrum_shape = shape

    def multiplicity(self) -> Floats:
        return np.ones(prod(self.shape))

    def forward(self, values: NDArray[Any]) -> NDArray[Any]:
        return self.fft.dctn(values.reshape(self.shape), norm="ortho").ravel()

    def inverse(self, coefficients: NDArray[Any]) -> NDArray[Any]:
        return self.fft.idctn(coefficients.reshape(self.shape), norm="ortho", overwrite_x=True)

    def spectrum(self, kernel: Floats) -> NDArray[Any]:
        result = kernel[tuple(slice(length // 2, None) for length in kernel.shape)]
        for axis, length in enumerate(self.shape):
            if result.shape[axis] * length < 2**18:  # a short sum of cosines beats a transform
                result = np.tensordot(result, _cosines(length, result.shape[axis]), (axis, 0))
                result = np.moveaxis(result, -1, axis)
            else:
                result = self.fft.dct(result, 1, length + 1, axis).take(range(length), axis)
        return result.ravel()


@lru_cache(maxsize=16)
def _cosine_table(length: int, n_lags: int) -> Floats:
    table = 2 * np.cos(np.outer(np.arange(n_lags), np.arange(length)) * (np.pi / length))
    table[0] = 1
    return table


def _cosines(length: int, n_lags: int) -> Floats:
    return _cosine_table(length, 1 << (n_lags - 1).bit_length())[:n_lags]


def make_torus(shape: tuple[int, ...], kernels: Sequence[Floats], boundary: str) -> Torus:
    axes = range(len(shape))
    if boundary == "reflect" and all(_is_even(kernel, axis) for kernel in kernels for axis in axes):
        return Mirror(shape, kernels)
    return Torus(shape, kernels, boundary)
