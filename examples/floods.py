"""How large a flood must a wall on the River Nidd withstand?"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import rhofast

flows = np.loadtxt(Path(__file__).parent / "data" / "nidd.csv", skiprows=1)

fit = rhofast.fit("genextreme", flows)
print(fit.summary(), end="\n\n")

# 35 years say little of the tail, so the limits reach much further up than down.
years = np.array([10, 50, 100])
levels = fit.derived(lambda params: stats.genextreme.isf(1 / years, *params))
for period, level, low, high in zip(years, *levels, strict=True):
    print(f"Once in {period:3} years: {level:.0f} ({low:.0f} to {high:.0f})")

picture = sys.argv[1] if len(sys.argv) > 1 else "floods.png"
fit.plot().savefig(picture, dpi=110)
print(f"Saved {picture}")
