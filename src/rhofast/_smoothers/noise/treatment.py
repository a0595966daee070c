"""Denoise under real noise: recognise it, make it white and Gaussian, smooth, and undo that."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from math import sqrt

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._smoothers.arrays.denoise import STRUCTURES, Denoised, denoise
from rhofast._smoothers.local.windows import first_pass
from rhofast._smoothers.noise.growth import NoiseGrowth, box_moments, read_growth
from rhofast._smoothers.noise.level import estimate_noise, read_level
from rhofast._smoothers.noise.neighbours import survey
from rhofast._smoothers.noise.spectrum import NoiseSpectrum, is_coloured
from rhofast._smoothers.noise.spikes import remove_spikes, without_gaps, without_gross
from rhofast._smoothers.noise.tails import lost_mean, read_tails, winsorise
from rhofast._threads import in_background

# Structure is judged against no less noise than this share of the array's own deviation: past
# it, rounding in the normal equations would decide.
_LEAST_NOISE = 5e-5
_SUMS = ("additive", "projection pursuit", "mixed")  # the structures that a transform would undo
_SPARSE = 0.75  # stabilised counts with a deviation under this are lone events, not a shape


@dataclass(frozen=True)
class Treated:
    """A fit in the units of the values."""

    estimate: Floats
    core: Denoised  # the fit itself, in multiples of `unit`
    unit: float
    deviation: float  # of the noise; if that varies, the root of its mean variance
    noise_model: str = "white"
    outliers: Flags | None = None
    signs_of: tuple[str, ...] = ()  # "spikes", "correlation": what is left that an option treats


@dataclass(frozen=True)
class Task:
    """What the caller asks for, apart from the noise."""

    extents: Floats
    allowed: Collection[str]
    p: float
    workers: int = 1

    def without(self, *names: str) -> Task:
        """Rule out some structures, unless the caller allows no others."""
        return replace(self, allowed=[n for n in self.allowed if n not in names] or self.allowed)


def treat(
    values: Floats, task: Task, given: float | None, correlated: bool, spikes: bool
) -> Treated:
    """Denoise `values`. A deviation that is `given` declares the noise white and even."""
    outliers = None
    if spikes:
        values, outliers = _despiked(values, given)
    if correlated:
        result = _correlated(values, task)
    elif given is not None:
        result = _white(values, task, given)
    else:
        result = _recognised(values, task)
    signs = [sign for sign in result.signs_of if not (spikes and sign == "spikes")]
    return replace(result, outliers=outliers, signs_of=tuple(signs))


def _recognised(values: Floats, task: Task) -> Treated:
    with in_background(lambda: is_coloured(values), task.workers) as coloured:
        level = read_level(values)
    if level.deviation <= _LEAST_NOISE * np.nanstd(values):
        return _white(values, task, level.deviation)
    signs = ("correlation",) * coloured()
    with in_background(lambda: read_tails(values), task.workers) as tails_of_noise:
        growth = None if signs else read_growth(values, level.deviation)
    if growth:
        return _growing(values, task, growth)
    tails = tails_of_noise()
    if level.uneven and not tails.heavy:
        # Local fits would take the noisier places for detail.
        result = _white(values, task.without("local"), level.deviation)
        result = replace(result, noise_model="uneven")
    elif tails.heavy:
        result = _heavy(values, task, level.deviation)
    else:
        result = _white(values, task, level.deviation)
    return replace(result, signs_of=signs + ("spikes",) * tails.spiky)


def _white(values: Floats, task: Task, deviation: float) -> Treated:
    mean, spread = float(np.nanmean(values)), float(np.nanstd(values))
    unit = max(deviation, _LEAST_NOISE * spread) or 1.0
    values = (values - mean) / unit
    core = denoise(values, task.extents, task.allowed, task.p, workers=task.workers)
    estimate = core.estimate
    if spread and deviation < unit and task.allowed == STRUCTURES:
        estimate = estimate + _remainder(values - estimate, task, deviation / unit)
    return Treated(estimate * unit + mean, core, unit, deviation)


def _remainder(residual: Floats, task: Task, deviation: float) -> Floats:
    """Return the signal that a fit leaves in an array with next to no noise."""
    if deviation < 1e-5:
        return np.nan_to_num(residual)
    unstructured = (*STRUCTURES[:3], "local")
    fit = denoise(residual / deviation, task.extents, unstructured, task.p, workers=task.workers)
    return deviation * fit.estimate


def _growing(values: Floats, task: Task, growth: NoiseGrowth) -> Treated:
    """Smooth the stabilised values, unless the signal is simpler as it stands."""
    model = "counts" if growth.counts else "growing"
    deviation = growth.mean_deviation(box_moments(values)[0])

    @cache
    def plain() -> Treated:
        return replace(_white(values, task.without("local"), deviation), noise_model=model)

    stable = growth.stabilise(values)
    unit = growth.stabilised_deviation(values) if growth.counts else estimate_noise(stable)
    sparse = growth.counts and unit < _SPARSE
    if sparse or (values.ndim > 1 and plain().core.structure in _SUMS):
        return plain()
    heavy = not growth.counts and read_tails(stable).heavy
    fit = (_heavy if heavy else _white)(stable, task.without(*_SUMS), unit)
    if fit.core.structure != "local" and not growth.counts:
        return plain()  # a global fit gains little from even noise, and the transform bends it
    estimate = growth.restore(fit.estimate, values)
    return Treated(estimate, fit.core, fit.unit, deviation, model)


def _heavy(values: Floats, task: Task, deviation: float) -> Treated:
    """Smooth Huber's pseudo-observations, about a median at first and then about a quick fit."""
    own, median, spread = survey(without_gaps(values))
    # Where the neighbours differ by more than noise would make them, a far value may be signal.
    room = np.maximum(deviation, spread - deviation)
    pilot = deviation * first_pass(winsorise(own, median, room) / deviation, workers=task.workers)
    drawn_in = winsorise(values, pilot, room)
    fit = _white(drawn_in, task, estimate_noise(drawn_in))
    estimate = fit.estimate + lost_mean(values - drawn_in)
    return replace(fit, estimate=estimate, deviation=deviation, noise_model="heavy-tailed")


def _correlated(values: Floats, task: Task) -> Treated:
    spectrum = NoiseSpectrum(without_gaps(values))
    # A global fit keeps the slow waves, so the noise that matters to it is the spectrum's peak.
    unit, deviation = float(spectrum.deviations.max()), sqrt(np.mean(spectrum.deviations**2))
    if unit <= _LEAST_NOISE * np.nanstd(values):
        return _white(values, task, deviation)
    core = denoise(
        values / unit,
        task.extents,
        task.allowed,
        task.p,
        lambda shape: spectrum(shape) / unit,
        task.workers,
    )
    return Treated(core.estimate * unit, core, unit, deviation, "correlated")


def _despiked(values: Floats, given: float | None) -> tuple[Floats, Flags]:
    """Return the values with their spikes filled in, and where those were."""
    growth, stable, deviation = None, values, given
    if deviation is None:
        tame = without_gross(values, read_tails(values).deviation)
        deviation = estimate_noise(tame)
        # The medians are left out, since they would hide the lattice of counts.
        if growth := read_growth(np.where(tame == values, values, np.nan), deviation):
            stable = growth.stabilise(values)
            deviation = 1.0 if growth.counts else estimate_noise(growth.stabilise(tame))
    low, high = np.nanquantile(stable, [0.1, 0.9])
    unit = max(deviation, _LEAST_NOISE * (high - low)) or _LEAST_NOISE
    filled, flags = remove_spikes(stable / unit)
    filled *= unit
    return np.where(flags, growth.invert(filled) if growth else filled, values), flags
