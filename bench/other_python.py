"""Time glum or abess, which may need an older Python: `other_python.py JOB FILE`.

The file has X and y, and gets the coefficients and the least time. Nothing here imports rhofast.
"""

import sys
import timeit
import warnings

import numpy as np


def fit(job, X, y):
    if job == "abess":
        from abess import LinearRegression

        return LinearRegression(thread=1).fit(X, y).coef_
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family=job, alpha=0).fit(X, y)
    return np.append(model.intercept_, model.coef_)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, path = sys.argv[1:]
    X, y = np.load(path).values()
    answer = fit(job, X, y)
    times = timeit.repeat(lambda: fit(job, X, y), number=1, repeat=7 if X.size < 1e6 else 2)
    np.savez(path, answer, min(times))
