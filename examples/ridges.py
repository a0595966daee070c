"""Denoise an image that is a sum of two ridges, without saying so."""

import argparse

import numpy as np

import rhofast

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="ridges.png", help="where to save the plot")
picture = parser.parse_args().picture

i, j = np.ogrid[:128, :160]
truth = np.sin((0.6 * i + 0.8 * j) / 6) + np.tanh((0.96 * i - 0.28 * j - 40) / 5)
noisy = np.random.default_rng(0).normal(truth, 1)

fit = rhofast.smooth(noisy)
print(fit.summary())
print(f"\nError: {np.std(noisy - truth):.3f} before, {np.std(fit.estimate - truth):.3f} after")

fit.plot().savefig(picture, dpi=90)
print(f"Saved {picture}")
