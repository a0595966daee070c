"""A trial with four visits by each patient: does progabide prevent seizures?"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rhofast

visits = pd.read_csv(Path(__file__).parent / "data" / "epilepsy.csv")
formula = "seizures ~ treatment + np.log(baseline) + np.log(age) + C(period)"

# A patient's visits are alike, so the trial has 59 independent units, not 236.
fit = rhofast.glm(formula, visits, family="poisson", groups="subject")
print(fit.summary())

ratio, low, high = fit.derived(lambda b: np.exp(b[1]))
print(f"\nSeizures on progabide over placebo: {ratio:.2f} ({low:.2f} to {high:.2f})")
print(f"Does the rate change between visits? p = {fit.test('period').p_value:.2f}")

naive = rhofast.glm(formula, visits, family="poisson")
print(f"The treatment's standard error: {fit.standard_errors[1]:.3f}; without groups, ", end="")
print(f"{naive.standard_errors[1]:.3f}")

picture = sys.argv[1] if len(sys.argv) > 1 else "trial.png"
fit.plot().savefig(picture, dpi=110)
print(f"Saved {picture}")
