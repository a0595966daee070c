"""Find two ridges in a table of five columns with outliers. Saves table.png, or the path given."""

import sys

import numpy as np

import rhofast

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 5))
y = (0.6 * X[:, 0] + 0.8 * X[:, 1]) ** 2 + np.sin(3 * X[:, 2]) + rng.normal(0, 0.3, 2000)
y[:100] += 20

fit = rhofast.multi_index(X, y)
print(fit.summary())
fit.plot().savefig(sys.argv[1] if len(sys.argv) > 1 else "table.png", dpi=80)
