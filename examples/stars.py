"""Fit the CYG OB1 star cluster, where four giants turn least squares the wrong way."""

import argparse
from pathlib import Path

import numpy as np

import rhofast

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="stars.png", help="where to save the plot")
picture = parser.parse_args().picture

data = Path(__file__).parent / "data" / "starsCYG.csv"
temperature, light = np.loadtxt(data, delimiter=",", skiprows=1, unpack=True)

fit = rhofast.regress(temperature, light)
slope, intercept = np.polyfit(temperature, light, 1)

print(f"Code path: {rhofast.instruction_set}\n")
print(fit.summary())
print(f"\nSlope: {fit.params[1]:+.2f}; least squares gives {slope:+.2f}")

figure = fit.plot()
axis, ends = figure.axes[0], np.array([temperature.min(), temperature.max()])
axis.plot(ends, intercept + slope * ends, "--", color="0.45", label="least squares")
axis.set(xlabel="log surface temperature", ylabel="log light intensity")
axis.legend()
figure.savefig(picture, dpi=110)
print(f"Saved {picture}")
