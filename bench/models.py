"""`select_features`, `select_model`, and `glm` beside their peers."""

import itertools

import command
import numpy as np
import peers
import problems
from scipy import special
from speed import race

import rhofast


def sparse_problem(rng, spoil, correlation=0.0, size=5):
    X = rng.normal(size=(200, 1000))
    for j in range(1, 1000 * bool(correlation)):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    support = np.sort(rng.choice(1000, size, replace=False))
    y = X[:, support] @ rng.choice([-1.5, 1.5], size) + rng.normal(size=200)
    if spoil == "gross":
        y[:20] += rng.choice([-1, 1], 20) * rng.uniform(20, 100, 20)
    elif spoil == "near":
        y[:20] += 8
    elif spoil == "leverage":
        X[:20], y[:20] = X[:20] + 5, y[:20] + 6
    elif spoil == "few columns":
        X[np.ix_(range(20), support)] = rng.normal(8, 1, (20, size))
    return X, y, support


def features(options):
    from sklearn.linear_model import LassoCV

    spoils = ("none", "gross", "near", "leverage", "few columns")
    for size, correlation in ((5, 0.0), (5, 0.8), (0, 0.0)):
        rates = []
        for spoil in spoils:
            rngs = (np.random.default_rng(options.seed + run) for run in range(options.runs))
            draws = (sparse_problem(rng, spoil, correlation, size) for rng in rngs)
            hits = [np.array_equal(rhofast.select_features(X, y).selected, s) for X, y, s in draws]
            rates.append(f"{spoil} {np.mean(hits):.0%}")
        print(
            f"{size} columns, correlation {correlation}: exact for {', '.join(rates)}", flush=True
        )
    X, y, _ = sparse_problem(np.random.default_rng(options.seed), "gross")
    times, answers = race(
        {"ours": lambda: rhofast.select_features(X, y), "lasso": lambda: LassoCV().fit(X, y)}
    )
    print(
        f"{times['ours'] * 1e3:.1f} ms, {times['lasso'] / times['ours']:.0f}x LassoCV; columns "
        f"{len(answers['ours'].selected)} and {np.count_nonzero(answers['lasso'].coef_)}"
    )


def degrees(options):
    for law, spoil in itertools.product(("gaussian", "cauchy", "uniform"), ("gross", "near")):
        hits, risks = [], []
        for run in range(options.runs):
            rng = np.random.default_rng(options.seed + run)
            x, degree = rng.uniform(-1, 1, 250), 2 + run % 3
            basis = np.polynomial.legendre.legvander(x, 8)
            truth = basis[:, : degree + 1] @ rng.choice([-2, 2], degree + 1)
            y = truth + problems.LAWS[law](rng, 250)
            y[:20] = truth[:20] + (rng.uniform(20, 100, 20) if spoil == "gross" else 8)
            designs = [basis[:, 1 : k + 1] for k in range(9)]
            fits = [rhofast.select_model(designs, y), rhofast.regress(designs[degree], y)]
            hits.append(fits[0].index == degree)
            chosen = (designs[fits[0].index], designs[degree])
            risks.append(
                [np.mean((a.predict(b) - truth) ** 2) for a, b in zip(fits, chosen, strict=True)]
            )
        ratio = np.divide(*np.mean(risks, axis=0))
        print(f"{law}, {spoil}: right in {np.mean(hits):.0%}, risk {ratio:.2f}x the true degree's")


GLMS = {
    "poisson, mean 5": ("poisson", 1.5, 1), "poisson, mean 0.7": ("poisson", -0.5, 1),
    "binary": ("binomial", 0.2, 1), "binomial of 20": ("binomial", -0.5, 20),
    "gamma, shape 4": ("gamma", 1.0, 4), "gamma, shape 1": ("gamma", 1.0, 1),
}  # fmt: skip


def glm_problem(rng, family, level, size):
    """Return X, y, the truth, and X and y with the first 5% of the rows spoiled."""
    X = rng.normal(size=(500, 4))
    truth = np.array([level, 0.5, -0.4, 0.3, 0.0]) * (
        2 if size == 1 and family == "binomial" else 1
    )
    eta, bad_X = truth[0] + X @ truth[1:], X.copy()
    if family == "binomial":
        y = rng.binomial(size, special.expit(eta))
        if size == 1:  # a label can be grossly wrong only where the model is sure
            bad_X[:25] += 5 * np.sign(truth[1:])
        bad = np.where(truth[0] + bad_X[:25] @ truth[1:] > 0, 0, size)
    else:
        mean = np.exp(eta)
        y = rng.poisson(mean) if family == "poisson" else rng.gamma(size, mean / size)
        bad = np.rint(20 + mean[:25] * rng.uniform(20, 50, 25))
    return X, y, truth, bad_X, np.concatenate([bad, y[25:]])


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


if __name__ == "__main__":
    command.run(
        __doc__,
        (features, degrees, glms, tails),
        runs={"type": int, "default": 200},
    )
