"""The Goldenshluger-Lepski rule with its norms taken in a window around each cell.

The smoothers θ are Gaussian kernels: round, long and one-sided. The rivals ν are the round ones.
At each cell the rule's bias and penalty give every θ a weight, in place of the paper's choice of
one, which would make the estimate jump wherever the choice does.

This measures what it would add to `smooth`: alone, in the pilot of the windows, and mixed in.
"""

from collections.abc import Iterator

import command
import numpy as np
import pywt
from scipy import fft, ndimage

import rhofast
from rhofast._data.validation import Floats
from rhofast._smoothers.local import windows
from rhofast._smoothers.rule import Rule

_RULE = Rule(2, kappa=1.0)  # a threshold is one deviation of the noise
_WIDTHS = {1: 0.5 * 1.5 ** np.arange(12), 2: 0.5 * 1.7 ** np.arange(6)}  # deviations, in cells
_DIRECTIONS = 8
_ELONGATION = 4.0
_WINDOW = 2.0  # the deviation of the window, in cells
_SHARPNESS = 3.3  # a weight is the estimated squared error to minus this power


def _kernels(shape: tuple[int, ...]) -> Iterator[Floats]:
    """Yield kernels on a torus, before they are scaled to sum to 1. The round ones come first."""
    offsets = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    squares, widths = sum(offset**2 for offset in offsets), _WIDTHS[len(shape)]
    yield from (np.exp(-squares / (2 * width**2)) for width in widths)
    count = 2 if len(shape) == 1 else _DIRECTIONS
    for turn in np.arange(count) / count:
        side = np.cos(2 * np.pi * turn) * offsets[0] + np.sin(2 * np.pi * turn) * offsets[-1]
        along = np.cos(np.pi * turn) * offsets[0] + np.sin(np.pi * turn) * offsets[-1]
        for width in widths[1:]:
            yield np.exp(-squares / (2 * width**2)) * (side > -1e-9)
            if len(shape) > 1:
                across = (squares - along**2) * _ELONGATION**2
                yield np.exp(-(along**2 + across) / (2 * width**2))


def fit_rule(values: Floats) -> Floats:
    """Estimate the signal in finite values with 1 or 2 axes, under noise of deviation 1."""
    widths = _WIDTHS[values.ndim]
    margin = int(3 * widths[-1])
    shape = tuple(fft.next_fast_len(n + 2 * margin, True) for n in values.shape)
    pads = [(margin, total - n - margin) for total, n in zip(shape, values.shape, strict=True)]
    spectrum = fft.rfftn(np.pad(values, pads, "symmetric"))
    inside = tuple(slice(margin, margin + n) for n in values.shape)
    transfers = [fft.rfftn(kernel / kernel.sum()) for kernel in _kernels(shape)]

    def apply(transfer: Floats) -> tuple[Floats, Floats]:
        """Return the filtered values, and the deviation of the noise in them."""
        deviation = np.linalg.norm(fft.irfftn(transfer, shape))
        return fft.irfftn(transfer * spectrum, shape)[inside], np.array(deviation)

    sums, weights = np.zeros(values.shape), np.zeros(values.shape)
    for own in transfers:
        bias = np.zeros(values.shape)
        for rival in transfers[: len(widths) : 1 if values.ndim > 1 else 2]:
            field, deviation = apply(rival * (1 - own))
            norm = np.sqrt(ndimage.gaussian_filter(field**2, _WINDOW))
            bias = np.maximum(bias, norm - _RULE.threshold(deviation, 1))
        estimate, deviation = apply(own)
        weight = (bias**2 + _RULE.penalty(deviation, 1) ** 2 / 2) ** -_SHARPNESS
        sums += weight * estimate
        weights += weight
    return sums / weights


def accuracy(options) -> None:
    signals = {
        name: pywt.data.demo_signal(name, 2048)
        for name in ("Blocks", "Bumps", "HeaviSine", "Doppler")
    }
    truths = {name: 5 * signal / signal.std() for name, signal in signals.items()}
    truths["camera"] = pywt.data.camera()[100:196, 200:296] / 25
    rng = np.random.default_rng(options.seed)
    print(f"{'RMSE':10}   smooth     rule    pilot    mixed")
    for name, truth in truths.items():
        y = rng.normal(truth)
        ours, rule = rhofast.smooth(y).estimate, fit_rule(y)
        piloted = windows.second_pass(y, (windows.first_pass(y) + rule) / 2).estimate
        fits = (ours, rule, piloted, 0.8 * ours + 0.2 * rule)
        print(f"{name:10}" + "".join(f"{np.sqrt(np.mean((e - truth) ** 2)):9.3f}" for e in fits))


if __name__ == "__main__":
    command.run(__doc__, (accuracy,))
