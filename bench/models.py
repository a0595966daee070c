"""`select_features` and `select_model` beside their peers."""

import itertools

import command
import numpy as np
from problems import regressions
from problems.regressions import sparse_problem
from timing import race

import rhofast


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
            y = truth + regressions.LAWS[law](rng, 250)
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


if __name__ == "__main__":
    command.run(
        __doc__,
        (features, degrees),
        runs={"type": int, "default": 200},
    )
