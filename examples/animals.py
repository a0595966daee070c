"""How does the brain grow with the body? The analysis and the pictures of docs/tutorial.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import rhofast

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="animals.png", help="where to save the result")
parser.add_argument("--checks", help="where to save the plot that checks the fit")
options = parser.parse_args()

animals = pd.read_csv(Path(__file__).parent / "data" / "animals.csv", index_col="species")
fit = rhofast.regress("np.log(brain) ~ np.log(body)", animals)
slope, intercept = np.polyfit(np.log(animals.body), np.log(animals.brain), 1)
print(fit.summary())
print(f"\nSlope: {fit.params[1]:.2f}; least squares gives {slope:.2f}")

if options.checks:
    fit.plot().savefig(options.checks, dpi=80)
    print(f"Saved {options.checks}")

figure = Figure(figsize=(7.5, 4.5), layout="constrained")
axis = figure.subplots()
axis.set(xscale="log", yscale="log", xlabel="body (kg)", ylabel="brain (g)")
kept, flagged = animals[~fit.outliers], animals[fit.outliers]
axis.plot(kept.body, kept.brain, "o", color="C0", markersize=4)
axis.plot(flagged.body, flagged.brain, "x", color="C3", label="set aside")

grid = pd.DataFrame({"body": np.geomspace(animals.body.min(), animals.body.max())})
low, high = np.exp(fit.mean_interval(grid)).T
axis.fill_between(grid.body, low, high, color="0.88", label="95% band")
axis.plot(grid.body, np.exp(fit.predict(grid)), "k", label=f"rhofast, slope {fit.params[1]:.2f}")
classical = np.exp(intercept) * grid.body**slope
axis.plot(grid.body, classical, "--", color="0.45", label=f"least squares, slope {slope:.2f}")

for name in [*flagged.index, "Human"]:
    place = animals.body[name], animals.brain[name]
    shift = (-6, -10 if name == "Diplodocus" else -2)  # clear of Triceratops
    axis.annotate(name, place, xytext=shift, textcoords="offset points", ha="right")
axis.legend(frameon=False)
figure.savefig(options.picture, dpi=90)
print(f"Saved {options.picture}")
