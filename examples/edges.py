"""Denoise a picture with edges, a texture and flat ground, which need different bandwidths."""

import argparse

import numpy as np

import rhofast

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="edges.png", help="where to save the plot")
picture = parser.parse_args().picture

i, j = np.ogrid[:160, :160]
disc = np.hypot(i - 50, j - 55) < 32
stripes = (abs(i - 118) < 24) & (abs(j - 100) < 44)
truth = 5.0 * disc + stripes * (3 + 2 * np.sin((i + 2 * j) / 3)) + j / 80
noisy = np.random.default_rng(0).normal(truth, 1)

fit = rhofast.smooth(noisy)
print(fit.summary())
print(f"\nError: {np.std(noisy - truth):.3f} before, {np.std(fit.estimate - truth):.3f} after")

fit.plot().savefig(picture, dpi=65)
print(f"Saved {picture}")
