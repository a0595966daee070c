"""Coverage of 95% intervals, and size of 5% tests: with groups, joint, and of derived values."""

import command
import numpy as np
from problems.groups import clustered
from scipy import special, stats

import rhofast


def _linear(target):
    return lambda rng, X, shared, **options: rhofast.regress(
        X, shared + rng.standard_t(4, len(X)), target=target, **options
    )


FITS = {  # in which no column has an effect
    "regress": _linear("auto"),
    "regress, mean": _linear("mean"),
    "poisson": lambda rng, X, shared, **options: rhofast.glm(
        X, rng.poisson(np.exp(1 + shared / 2)), family="poisson", **options),
    "binary": lambda rng, X, shared, **options: rhofast.glm(
        X, rng.random(len(X)) < special.expit(shared), family="binomial", **options),
}  # fmt: skip


def groups(options):
    print("| fit | groups | treatment | column | test of a factor | treatment, without groups= |")
    for name, fitter in FITS.items():
        for n_groups in (20, 30, None):
            rejected = []
            for run in range(options.runs):
                X, labels, shared = clustered(
                    np.random.default_rng([options.seed, run]), n_groups or 20
                )
                if n_groups is None:  # 200 independent rows
                    X, labels, shared = (
                        X.sample(200, replace=True, random_state=run),
                        None,
                        np.zeros(200),
                    )
                fit, naive = (
                    fitter(np.random.default_rng(run), X.reset_index(drop=True), shared, groups=one)
                    for one in (labels, None)
                )
                tests = [fit.test(one) for one in ("treated", "x", "region")] + [
                    naive.test("treated")
                ]
                rejected.append([one.p_value < 0.05 for one in tests])
            cells = " | ".join(f"{one:.1%}" for one in np.mean(rejected, axis=0))
            print(f"| {name} | {n_groups or 'none'} | {cells} |", flush=True)


def _logistic(rng):
    x = rng.uniform(0, 4, 200)
    return rhofast.glm(x, rng.random(200) < special.expit(x - 3), family="binomial")


def _saturation(rng):
    x = rng.uniform(0, 5, 200)
    return rhofast.curve_fit(
        lambda x, v, k: v * x / (k + x), x, rng.normal(9 * x / (2 + x)), [9, 2]
    )


def _lives(rng):
    lives = rng.weibull(1.5, 200)
    return rhofast.fit("weibull_min", lives.clip(0, 0.6), censored=lives > 0.6, fixed={"loc": 0})


DERIVED = {  # the fit, the function, and the true parameters
    "odds ratio": (_logistic, lambda b: np.exp(b[1]), [-3, 1]),
    "ED50": (_logistic, lambda b: -b[0] / b[1], [-3, 1]),
    "a curve's first slope": (_saturation, lambda b: b[0] / b[1], [9, 2]),
    "median life": (_lives, lambda b: b[2] * np.log(2) ** (1 / b[0]), [1.5, 0, 1]),
    "100-year level": (
        lambda rng: rhofast.fit("genextreme", stats.genextreme(-0.15).rvs(200, rng)),
        lambda b: b[1] + b[2] * (1 - (-np.log(0.99)) ** b[0]) / b[0], [-0.15, 0, 1]),
}  # fmt: skip


def derived(options):
    print("| quantity | covered | truth under | truth over |")
    for name, (fitter, function, truth) in DERIVED.items():
        rngs = (np.random.default_rng([options.seed, run]) for run in range(options.runs))
        _, low, high = np.array([fitter(rng).derived(function) for rng in rngs]).T
        under, over = np.mean(function(truth) < low), np.mean(function(truth) > high)
        print(f"| {name} | {1 - under - over:.1%} | {under:.1%} | {over:.1%} |", flush=True)


if __name__ == "__main__":
    command.run(__doc__, (groups, derived), runs={"type": int, "default": 1000})
