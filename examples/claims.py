"""Price car insurance: claims for each policyholder, by district, engine size and age."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rhofast

cells = pd.read_csv(Path(__file__).parent / "data" / "insurance.csv")
cells["exposure"] = np.log(cells.holders)

fit = rhofast.glm("claims ~ C(district) + engine + age", cells, family="poisson", offset="exposure")
print(fit.summary(), end="\n\n")
for factor in ("district", "engine", "age"):
    print(f"Does {factor} matter? p = {fit.test(factor).p_value:.2g}")

relativities = pd.DataFrame(fit.derived(np.exp)._asdict(), index=fit.names)
print(f"\nThe base rate, and the factor on it for each level:\n{relativities.round(2)}")

book = pd.DataFrame({"district": [4], "engine": [">2l"], "age": ["<25"], "exposure": np.log([500])})
low, high = fit.mean_interval(book)[0]
print(f"\n500 young city drivers of large cars: {fit.predict(book)[0]:.0f} claims expected", end="")
print(f" ({low:.0f} to {high:.0f})")

picture = sys.argv[1] if len(sys.argv) > 1 else "claims.png"
fit.plot().savefig(picture, dpi=110)
print(f"Saved {picture}")
