"""How fast the slope's error falls under irregular laws, and how often its interval covers."""

import command
import numpy as np
from problems.irregular import LAWS

import rhofast


def measure(name: str, n: int, runs: int, seed: int) -> tuple[float, str]:
    errors, draw = LAWS[name]
    rng, truth, found = np.random.default_rng([seed, n]), np.array([1.0, 2.0]), []
    for _ in range(runs):
        x = rng.uniform(-1, 1, n)
        y = truth[0] + truth[1] * x + draw(rng, n)
        fit = rhofast.regress(x, y, errors=errors)
        low, high = np.asarray(fit.confidence_interval()).T
        y[: n // 20] += 1e3 * y.std()
        spoilt = rhofast.regress(x, y, errors=errors).params[1] - truth[1]
        found.append([fit.params[1] - truth[1], spoilt, *(low <= truth) & (truth <= high)])
    clean, gross, intercept, slope = (np.array(found) ** 2).mean(axis=0)
    return clean**0.5, (
        f"error {clean**0.5:.3g}, squared error with 5% gross ×{gross / clean:.2f}, "
        f"coverage {intercept:.0%} and {slope:.0%}"
    )


def rates(options) -> None:
    for name in options.laws:
        errors = []
        for n in options.sizes:
            error, line = measure(name, n, options.runs, options.seed)
            errors.append(error)
            print(f"{name:12} n={n:<6} {line}", flush=True)
        if len(errors) > 1:
            print(f"{name:12} rate n^{np.polyfit(np.log(options.sizes), np.log(errors), 1)[0]:.2f}")


if __name__ == "__main__":
    command.run(
        __doc__,
        (rates,),
        laws={"nargs": "+", "choices": LAWS, "default": list(LAWS)},
        sizes={"type": int, "nargs": "+", "default": [200, 800, 3200]},
        runs={"type": int, "default": 100},
    )
