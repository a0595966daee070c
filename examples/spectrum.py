"""Remove cosmic rays and photon noise from a spectrum, and keep its narrow lines."""

import argparse

import numpy as np
from matplotlib.figure import Figure

import rhofast

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="spectrum.png", help="where to save the plot")
picture = parser.parse_args().picture

channel = np.arange(1000)
truth = 20 + 120 * np.exp(-(((channel - 500) / 220) ** 2))
for centre, height in ((300, 400), (620, 250)):
    truth += height / (1 + ((channel - centre) / 3) ** 2)
counts = np.random.default_rng(0).poisson(truth)
counts[[90, 240, 470, 730, 910]] += [300, 180, 420, 260, 350]

fit = rhofast.smooth(counts, contamination="auto")
print(fit.summary())
print(f"\nError: {np.std(counts - truth):.1f} before, {np.std(fit.estimate - truth):.1f} after")

figure = Figure(figsize=(8, 4.5), layout="constrained")
before, after = figure.subplots(2, sharex=True, sharey=True)
before.plot(channel, counts, color="0.35", linewidth=0.7)
before.plot(channel[fit.outliers], counts[fit.outliers], "x", color="C3", label="outliers")
before.set(title="Before", ylabel="counts")
after.plot(channel, truth, color="0.75", linewidth=3, label="truth")
after.plot(channel, fit.estimate, linewidth=1, label="estimate")
after.set(title="After", xlabel="channel", ylabel="counts")
before.legend(frameon=False)
after.legend(frameon=False)
figure.savefig(picture, dpi=90)
print(f"Saved {picture}")
