"""`smooth` on 1-D signals, beside cycle-spun wavelets that are tuned with the truth."""

import itertools

import command
import numpy as np
import pywt
from problems.signals import CALIBRATION, REPORTED, signal
from timing import race

import rhofast


def tuned_wavelets(y, truth, noise):
    """Return the least RMSE over wavelets, thresholds, and hard or soft shrinking."""
    errors = []
    for wavelet in ("haar", "db2", "sym4", "sym8"):
        coarse, *details = pywt.swt(y, wavelet, int(np.log2(len(y))) - 4, trim_approx=True)
        for mode, levels in (("hard", (2.5, 3, 3.5, 4)), ("soft", (1, 1.5, 2))):
            for level in levels:
                kept = [pywt.threshold(one, level * noise, mode) for one in details]
                errors.append(np.mean((pywt.iswt([coarse, *kept], wavelet) - truth) ** 2))
    return min(errors) ** 0.5


def accuracy(options):
    print("| signal | RMSE over the wavelets', at 1,024 and 4,096 cells and three noises |")
    every = []
    for name in REPORTED if options.seed else CALIBRATION:
        ratios = []
        for n, noise in itertools.product((1024, 4096), (1 / 15, 1 / 7, 1 / 3)):
            rng = np.random.default_rng([options.seed, len(every), len(ratios)])
            truth = signal(name, n, rng)
            y = rng.normal(truth, noise)
            own = np.mean((rhofast.smooth(y).estimate - truth) ** 2) ** 0.5
            ratios.append(own / tuned_wavelets(y, truth, noise))
        every.append(ratios)
        print(f"| {name} | {' '.join(f'{one:.2f}' for one in ratios)} |", flush=True)
    print(f"Geometric mean: {np.exp(np.log(every).mean()):.3f}")


def speed(options):
    for n in (1024, 2**16, 2**20):
        rng = np.random.default_rng(options.seed)
        y = rng.normal(signal("steps", n, rng), 0.2)
        print(f"{n} cells: {1e3 * race({'': lambda y=y: rhofast.smooth(y)})[0]['']:.1f} ms")


if __name__ == "__main__":
    command.run(__doc__, (accuracy, speed))
