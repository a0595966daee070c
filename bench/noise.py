"""`smooth` under real noise: its error beside a fit that takes the noise for white and Gaussian."""

import time

import command
import numpy as np
from problems.signals import NOISE_LAWS, truths
from scipy import ndimage
from skimage import data

import rhofast


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def laws(options):
    """Print the error over that with the true deviation given; with blur, over the default's."""
    for name, truth in truths(options.truths):
        for law, draw in NOISE_LAWS.items():
            y = draw(np.random.default_rng(options.seed), truth)
            if law.startswith("blurred"):
                fit, plain = rhofast.smooth(y, noise="correlated"), rhofast.smooth(y)
            else:
                fit, plain = rhofast.smooth(y), rhofast.smooth(y, noise=rmse(y, truth))
            error = rmse(fit.estimate, truth)
            print(
                f"{name:10} {law:12} {fit.noise_model:13} error {error:.4f}",
                f"ratio {error / rmse(plain.estimate, truth):.2f}",
                f"bias {np.mean(fit.estimate - y):+.4f}",
            )


def spikes(options):
    """Print the error with 5% of the cells spoilt, over the error with none."""
    for name, truth in truths(options.truths):
        rng = np.random.default_rng(options.seed)
        for deviation in (0.04, 0.1):
            y, hit = rng.normal(truth, deviation), rng.random(truth.shape) < 0.05
            clean = rmse(rhofast.smooth(y).estimate, truth)
            kinds = {
                "none": y,
                "hot": y + hit * deviation * rng.uniform(6, 30, y.shape),
                "salt": np.where(hit, rng.integers(2, size=y.shape), y),
            }
            fits = {kind: rhofast.smooth(one, contamination="auto") for kind, one in kinds.items()}
            ratios = (f"{k} {rmse(fit.estimate, truth) / clean:.2f}" for k, fit in fits.items())
            print(f"{name:10} noise {deviation:<5}", *ratios)


def cost(options):
    """Print the seconds taken with the noise given, recognised, and with each option."""
    rng = np.random.default_rng(options.seed)
    for side in (256, 1024):
        y = rng.normal(ndimage.zoom(data.camera() / 255, side / 512), 0.1)
        for given in ({"noise": 0.1}, {}, {"contamination": "auto"}, {"noise": "correlated"}):
            start = time.process_time()
            rhofast.smooth(y, **given)
            print(f"{side:5} {given!s:28} {time.process_time() - start:.3f}")


if __name__ == "__main__":
    unseen = ["astronaut", "coffee", "cat", "Doppler", "Piece-Regular", "ridge", "additive"]
    command.run(__doc__, [laws, spikes, cost], truths={"nargs": "+", "default": unseen})
