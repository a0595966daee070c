"""`select_kernel`: the oracle selector over convolution kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import (
    Floats,
    real_array,
    require_between,
    require_choice,
    require_finite,
)
from rhofast._estimators.smoother_arguments import read_array, read_norm, standardise
from rhofast._smoothers.arrays.convolution import Convolutions, Spectra, simulate_kappa
from rhofast._smoothers.arrays.torus import Torus, make_torus
from rhofast._smoothers.rule import SIMULATED_SHARE, Rule, minimise
from rhofast._threads import count_workers


@dataclass(frozen=True, eq=False)
class KernelSelection:
    """The result of `select_kernel`.

    Attributes
    ----------
    index : int
        The position of the chosen kernel.
    estimate : ndarray
        y convolved with it. With boundary="valid" it lacks the widest kernel's radius on each side.
    criterion : float
        Its estimated bias plus its penalty, in the units of y.
    scale : float
        The deviation of the noise, given or estimated.
    kappa : float or None
        The κ of rule="paper".
    """

    index: int
    estimate: Floats = field(repr=False)
    criterion: float
    scale: float
    kappa: float | None

    @property
    def noise(self) -> float:
        """Another name for `scale`."""
        return self.scale


def select_kernel(
    y: ArrayLike,
    kernels: Iterable[ArrayLike],
    *,
    p: float = 2,
    noise: float | None = None,
    boundary: Literal["reflect", "periodic", "valid"] = "reflect",
    rule: Literal["calibrated", "paper"] = "calibrated",
    delta: float = 0.1,
    kappa: float | None = None,
    workers: int = 1,
) -> KernelSelection:
    """Choose the convolution kernel with nearly the least Lp risk on a noisy array.

    Kernel θ's bias is estimated by the most that it changes any other kernel's estimate,
    ‖K_ν * K_θ * y - K_ν * y‖_p, beyond what noise explains. The choice minimises that plus θ's
    own noise: equations (19)-(21) of Goldenshluger and Lepski.

    Parameters
    ----------
    y : array_like, 1-D to 4-D
        A signal plus white noise.
    kernels : sequence of array_like
        Centred kernels of odd lengths that sum to 1, or a family from `rhofast.kernels`.
    p : float
        The norm of the loss, from 1 to infinity.
    noise : float, optional
        The noise's standard deviation. By default it is estimated.
    boundary : {"reflect", "periodic", "valid"}
        "reflect" repeats the edge cell, as in `scipy.ndimage`. "valid" is the paper's setting:
        kernels are compared only where every pair of them fits inside y.
    rule : {"calibrated", "paper"}
        "paper" is the rule as printed, which theorem 1 covers and which smooths too much.
    delta, kappa : float
        For rule="paper": the failure probability in (19), or κ itself. Simulating κ costs
        16 / delta passes over all pairs of kernels; reuse the result's.
    workers : int
        Threads to use, or -1 for every core. The result does not depend on it.

    Returns
    -------
    KernelSelection
        The chosen kernel's `index`, and its `estimate`.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> signal = np.sin(np.linspace(0, 12, 1000))
    >>> y = signal + np.random.default_rng(0).normal(0, 0.5, 1000)
    >>> result = rhofast.select_kernel(y, rhofast.kernels.isotropic(1, [3, 11, 41, 121, 401]))
    >>> result.index, bool(np.std(result.estimate - signal) < 0.1)
    (3, True)
    """
    p, workers = read_norm(p), count_workers(workers)
    require_choice(boundary, "boundary", ("reflect", "periodic", "valid"))
    require_choice(rule, "rule", ("calibrated", "paper"))
    delta = require_between(delta, "delta", 1e-4, 1, "a probability from 1e-4 to 1")
    if kappa is not None:
        kappa = require_between(kappa, "kappa", 0, 1e6, "a number, zero or more")
        require_choice(rule, "with kappa, rule", ("paper",))
    array = read_array(y, 4)
    require_finite(array, "y", "fill them, or use smooth(), which allows missing cells")
    family = _read_kernels(kernels, array.shape)
    data = standardise(array, noise)
    # Reflection repeats the noise near an edge. `make_torus` allows for that, and the paper's σ
    # does not, so its rule gets the plain torus.
    torus = (Torus if rule == "paper" else make_torus)(array.shape, family, boundary)
    spectra = Spectra(torus, family, workers)
    chosen = Rule(p)
    if rule == "paper":
        if kappa is None:
            kappa = simulate_kappa(spectra, array.shape, p, SIMULATED_SHARE * delta)
        largest = max(np.abs(kernel).sum() for kernel in family)
        chosen = Rule(p, kappa, 1 / largest, 1 / sqrt(spectra.n_target))
    index, criterion = minimise(chosen, Convolutions(spectra, data.values, chosen, data.noise))
    spectrum = torus.forward(torus.extend(data.values)) * torus.spectrum(family[index])
    estimate = data.centre + data.unit * torus.inverse(spectrum)[torus.output]
    level = data.noise * data.unit if noise is None else float(noise)
    return KernelSelection(index, estimate, criterion * data.unit, level, kappa)


def _read_kernels(kernels: Iterable[ArrayLike], shape: tuple[int, ...]) -> list[Floats]:
    if not isinstance(kernels, Iterable):
        raise TypeError("kernels must be a list of arrays, or a family from rhofast.kernels.")
    family = []
    for index, values in enumerate(kernels):
        name = f"kernels[{index}]"
        kernel = real_array(values, name, (len(shape),))
        if not all(length % 2 for length in kernel.shape):
            raise ValueError(f"{name} has shape {kernel.shape}; a centre needs odd lengths.")
        if any(length > room for length, room in zip(kernel.shape, shape, strict=True)):
            raise ValueError(
                f"{name} has shape {kernel.shape}, which does not fit in y's {shape}; "
                "use narrower kernels."
            )
        require_finite(kernel, name)
        if abs(kernel.sum() - 1) > 1e-6:
            raise ValueError(f"{name} sums to {kernel.sum():.7g}, not 1; divide it by its sum.")
        family.append(kernel)
    if not family:
        raise ValueError("kernels is empty; pass at least one kernel.")
    return family
