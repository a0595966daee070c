"""`glm` beside its peers."""

import os
import subprocess
import sys
import tempfile

import command
import numpy as np
import peers
from problems.responses import GLMS, NEW_LAWS, glm_problem, new_law
from timing import race

import rhofast


def tails(options):
    """Hold `glm` against maximum likelihood where a skewed column's tail has most information."""
    import statsmodels.api as sm

    print("| response | n | clean / ML | coverage | 5% in a leverage cluster / clean ML |")
    for family, level, n in (("binomial", -4, 10_000), ("binomial", 0, 1000), ("poisson", 1, 1000)):
        kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
        errors, covered = [], []
        for run in range(options.runs):
            rng = np.random.default_rng(options.seed + run)
            X = np.column_stack([rng.lognormal(0, 1.5, n), rng.normal(size=n)])
            truth = np.array([level, 3 / X[:, 0].max(), 0.3])
            mean = kind.link.inverse(truth[0] + X @ truth[1:])
            y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)
            cluster = np.add(X[: n // 20], [0, 15 if level >= 0 else -15])
            bad = np.vstack([X, cluster]), np.append(y, np.full(n // 20, level < 0))
            fits = [rhofast.glm(*one, family=family) for one in ((X, y), bad)]
            likeliest = sm.GLM(y, peers.with_ones(X), kind).fit()
            errors.append(
                [(((one.params - truth) / likeliest.bse) ** 2).sum() for one in (*fits, likeliest)]
            )
            low, high = fits[0].confidence_interval().T
            covered.append((low < truth) & (truth < high))
        clean, spoiled, best = np.mean(errors, axis=0)
        print(
            f"| {family}, level {level} | {n:,} | {clean / best:.2f} | {np.mean(covered):.1%} "
            f"| {spoiled / best:.2f} |"
        )


def glms(options):
    import statsmodels.api as sm

    kinds = {"poisson": sm.families.Poisson(), "binomial": sm.families.Binomial()}
    kinds["gamma"] = sm.families.Gamma(sm.families.links.Log())
    print("| response | clean / ML | spoiled / clean ML | coverage | ms | glmrob (error / ours) |")
    for label, (family, level, size) in GLMS.items():
        trials, errors, covered = size if family == "binomial" else None, [], []
        for run in range(options.runs):
            X, y, truth, *bad = glm_problem(
                np.random.default_rng(options.seed + run), family, level, size
            )
            fits = [rhofast.glm(*one, family=family, trials=trials) for one in ((X, y), bad)]
            response = np.column_stack([y, size - y]) if trials else y
            likeliest = sm.GLM(response, peers.with_ones(X), kinds[family]).fit()
            errors.append([((one.params - truth) ** 2).sum() for one in (*fits, likeliest)])
            low, high = fits[1].confidence_interval().T
            covered.append((low < truth) & (truth < high))
        clean, spoiled, best = np.mean(errors, axis=0)
        spent = race(
            {"": lambda a=bad, f=family, t=trials: rhofast.glm(*a, family=f, trials=t)}, 0.3
        )[0][""]
        theirs, time = peers.glmrob(*bad, np.full(500, size), family)
        print(
            f"| {label} | {clean / best:.2f} | {spoiled / best:.2f} | {np.mean(covered):.1%} "
            f"| {spent * 1e3:.2f} | {time / spent:.1f}x "
            f"({((theirs - truth) ** 2).sum() / errors[-1][1]:.1f}) |",
            flush=True,
        )


def laws(options):
    """Spoil 5% of 500 rows: binary ones by a code in X, shares by a 0, others by a large y."""
    print("| response | spoiled / clean | coverage at n = 200 |")
    for name in NEW_LAWS:
        errors, covered = [], []
        for run in range(options.runs):
            rng = np.random.default_rng(options.seed + run)
            X, y, truth, given = new_law(name, rng, 200)
            low, high = rhofast.glm(X, y, **given).confidence_interval().T
            covered.append((low < truth) & (truth < high))
            X, y, truth, given = new_law(name, rng, 500)
            clean = rhofast.glm(X, y, **given)
            if name.startswith("binomial"):
                X[:25, 0] = 99
            else:
                y[:25] = 0 if name == "shares" else np.rint(y.max() * rng.uniform(10, 30, 25))
            fits = clean, rhofast.glm(X, y, **given)
            errors.append([((one.params - truth) ** 2).sum() for one in fits])
        clean, spoiled = np.mean(errors, axis=0)
        print(f"| {name} | {spoiled / clean:.2f} | {np.mean(covered):.1%} |", flush=True)


GLUM = """
import sys, timeit, glum, numpy as np
data = np.load(sys.argv[1])
X, y, family = data["X"], data["y"], glum.TweedieDistribution(float(data["power"]))
model = glum.GeneralizedLinearRegressor(family=family, link="log", alpha=0)
spent = min(timeit.repeat(lambda: model.fit(X, y), number=1, repeat=5))
print(spent, model.intercept_, *model.coef_)
"""


def zeros(options):
    """Race the laws with zeros. glum is given our power, and runs under `--glum-python`."""
    import statsmodels.api as sm

    print("| law | n | ms | peer / ours | largest gap, in standard errors |")
    for name, n in ((name, n) for name in ("tweedie", "inflated") for n in (2000, 20_000, 100_000)):
        X, y, _, given = new_law(name, np.random.default_rng(options.seed), n, 10)
        jobs, ones = {"ours": lambda X=X, y=y, g=given: rhofast.glm(X, y, **g)}, peers.with_ones(X)
        if name == "inflated":
            model = sm.ZeroInflatedPoisson(y, ones, exog_infl=ones)
            jobs["peer"] = lambda model=model: model.fit(maxiter=500, disp=0).params[11:]
        times, answers = race(jobs, turns=2)
        fit = answers["ours"]
        if name == "tweedie":
            with tempfile.TemporaryDirectory() as folder:
                np.savez(f"{folder}/data.npz", X=X, y=y, power=fit.errors.power)
                call = [options.glum_python, "-c", GLUM, f"{folder}/data.npz"]
                times["peer"], *answers["peer"] = map(float, subprocess.check_output(call).split())
        gap = np.abs((fit.params - answers["peer"]) / fit.standard_errors).max()
        print(
            f"| {name} | {n:,} | {times['ours'] * 1e3:.1f} | {times['peer'] / times['ours']:.1f}x "
            f"| {gap:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    command.run(
        __doc__,
        (glms, tails, laws, zeros),
        runs={"type": int, "default": 200},
        glum_python={
            "default": os.environ.get("PEER_PYTHON", sys.executable),
            "help": "an interpreter that has glum",
        },
    )
