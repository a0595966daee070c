"""The regressions on real tables, beside the classical fits and R's robustbase."""

from collections import defaultdict

import command
import numpy as np
import peers
import real_tables
from real_tables import classical, loss, predict, split, tables, versions

import rhofast

LINES = ("median", "mean", "poisson", "binomial", "gamma")
FAILED = 10.0  # the ratio that a failure counts as, and the most that any does


def fit(X, y, line):
    if line in real_tables.INVERSE_LINKS:
        return rhofast.glm(X, y, family=line)
    return rhofast.regress(X, y, target="auto" if line == "median" else line)


def described(ratios, least=0.5):
    ratios = np.nan_to_num(ratios, nan=FAILED).clip(least, FAILED)
    return f"{np.exp(np.log(ratios).mean()):.3f} ({np.mean(ratios > 1.1):.1%})"


def prediction(options):
    """Held-out loss over the classical fit's to the untouched rows, and the share over 1.1."""
    print("| line | table | rhofast | robustbase, where it ran | it failed |")
    for line in LINES:
        cases, flagged, off = defaultdict(list), [], []
        for X, y in tables(line, options.every):
            training, held = split(X, y)
            reference = classical(*training, line)
            best = loss(predict(reference, held[0], line), held[1], y, line)
            for how, table in versions(*training, line).items():
                result = fit(*table, line)
                own = loss(result.predict(held[0]), held[1], y, line) / best
                cases[how].append((table, held, y, best, own))
                if how == "untouched":
                    flagged.append(result.outliers.mean())
                    off.append(result.fitted.sum() / predict(reference, table[0], line).sum() - 1)
        for how, found in cases.items():
            cells = [described([one[-1] for one in found])]
            if line != "mean" and not options.no_r:
                fits = peers.robustbase([one[0] for one in found], line)
                ratios = [
                    loss(predict(params, held[0], line), held[1], y, line) / best
                    for params, (_, held, y, best, _) in zip(fits, found, strict=True)
                    if np.isfinite(params).all()
                ]
                cells += [described(ratios), f"{1 - len(ratios) / len(found):.1%}"]
            print(f"| {line} | {how} | {' | '.join(cells)} |", flush=True)
        shares = [np.mean(np.greater(flagged, limit)) for limit in (0.05, 0.1)]
        print(
            f"{line}, {len(flagged)} tables: over 5% flagged in {shares[0]:.1%}, over 10% in "
            f"{shares[1]:.1%}; total off by 10% in {np.mean(np.abs(off) > 0.1):.1%}"
        )


def _gaps(one, other, X, y):
    """Return the gaps between two fits' slopes, in their standard errors."""
    gaps = np.abs(one.params - other.params)[1:]
    gaps *= gaps * X.std(axis=0) > 1e-9 * y.std()
    found = gaps / (np.hypot(one.standard_errors, other.standard_errors)[1:] + 1e-300)
    return found[~np.isnan(found)]


def halves(options):
    """Two halves of a table estimate the same thing, and so do two orders of its rows."""
    print("| line | slopes 1.96 apart | 4 apart | tables moved by sorting |")
    for line in LINES:
        found = []
        for X, y in tables(line, options.every):
            apart = _gaps(fit(X[::2], y[::2], line), fit(X[1::2], y[1::2], line), X, y)
            order = np.argsort(y, kind="stable")
            moved = _gaps(fit(X, y, line), fit(X[order], y[order], line), X, y)
            if len(apart):
                found.append([np.mean(apart > 1.96), np.mean(apart > 4), (moved > 0.35).any()])
        print(f"| {line} | {' | '.join(f'{one:.1%}' for one in np.mean(found, axis=0))} |")


def effects(options):
    """A randomised treatment with a known effect is added to each table."""
    import statsmodels.api as sm

    errors, widths, missed, short = [], [], [], []
    for X, y in tables("median", options.every):
        rng, effect, runs = np.random.default_rng([options.seed, 1]), 0.137 * y.std(), []
        for _ in range(6):
            treated = rng.permutation(len(y)) % 2
            A, b = np.column_stack([X, treated]), y + effect * treated
            result = rhofast.regress(A, b)
            low, high = result.confidence_interval()[-1]
            design = peers.with_ones((A - A.mean(axis=0)) / (A.std(axis=0) + 1e-300))
            plain = sm.OLS(b, design).fit(cov_type="HC3").bse[-1] / treated.std()
            slopes = np.array([result.params[-1], classical(A, b, "median")[-1]])
            runs.append([*(slopes - effect) ** 2, (high - low) / (3.92 * plain)])
            missed.append(not low - 1e-9 * effect <= effect <= high + 1e-9 * effect)
        own, huber, width = np.mean(runs, axis=0)
        errors.append(own / huber)
        widths += [width] if np.isfinite(width) else []
        if len(y) >= 200:
            training, (new, seen) = split(X, y)
            low, high = rhofast.regress(*training).prediction_interval(new).T
            short.append(
                np.mean((low - 1e-9 * effect <= seen) & (seen <= high + 1e-9 * effect)) < 0.85
            )
    print(
        f"squared error over Huber's {described(errors, 0.1)}; width over HC3's "
        f"{described(widths, 0.1)}; effect missed {np.mean(missed):.1%}; prediction intervals "
        f"cover under 85% on {np.mean(short):.1%} of the tables"
    )


if __name__ == "__main__":
    command.run(
        __doc__,
        (prediction, halves, effects),
        every={"type": int, "default": 1, "help": "take one task in so many"},
        no_r={"action": "store_true", "help": "leave robustbase out"},
    )
