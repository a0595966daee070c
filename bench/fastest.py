"""Race each job against the fastest Python peer, robust or not, on correlated columns.

Each line gives our time, the speed-up over the fastest peer, and both answers' errors.
"""

from functools import partial

import command
import numpy as np
import pandas as pd
import peers
from problems import regressions
from scipy import optimize, stats
from timing import peak_bytes, race

import rhofast


def report(label, jobs, error, elsewhere=(), budget=0.6):
    """Race some jobs, ours first. `elsewhere` has the answer and time of peers that ran apart."""
    times, answers = race(jobs, budget, 2)
    for name, (answer, seconds) in dict(elsewhere).items():
        answers[name], times[name] = answer, seconds
    ours = times.pop("ours")
    peer = min(times, key=times.get)
    print(
        f"| {label} | {ours * 1e3:.3g} | {times[peer] / ours:.2f}× {peer} "
        f"| {error(answers['ours']):.2g} | {error(answers[peer]):.2g} |",
        flush=True,
    )


def header(job, error):
    print(f"\n| `{job}` | ms | Speed-up | {error} | The peer's |")


def distance(truth, answer):
    return np.sqrt(np.mean((answer - truth) ** 2))


def params_of(function, *arguments, **options):
    return lambda: function(*arguments, **options).params


def regress(options):
    header("regress", "Error")
    shapes = [(15, 1), (40, 2), (300, 4), (1500, 15), (2000, 50), (20_000, 50), (4000, 200)]
    for n, p in options.shape or [*shapes, (30_000, 200), (200_000, 10)]:
        rng = np.random.default_rng(options.seed)
        X, truth = regressions.correlated(rng, n, p), rng.normal(size=p + 1)
        y = truth[0] + X @ truth[1:] + rng.standard_t(5, n) + 50 * (rng.random(n) < 0.05)
        jobs = {
            "ours": params_of(rhofast.regress, X, y),
            "Huber": partial(peers.sklearn_huber, X, y),
        }
        report(f"{n:,} × {p}", jobs, partial(distance, truth))


def glm(options):
    header("glm", "Error")
    shapes = [(500, 5), (700, 40), (5000, 20), (30_000, 8), (30_000, 60), (1_000_000, 12)]
    for n, p in options.shape or shapes:
        for family in options.family:
            X, y, truth = regressions.generalised(np.random.default_rng(options.seed), n, p, family)
            jobs = {"ours": params_of(rhofast.glm, X, y, family=family)}
            for solver in ("lbfgs", "newton-cholesky") if family != "tweedie" else ():
                jobs[solver] = partial(peers.sklearn_glm, X, y, family, solver)
            glum = {"glum": peers.in_other_python(family, X, y)}
            report(f"{family}, {n:,} × {p}", jobs, partial(distance, truth), glum)


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def peak(x, height, centre, width, level):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + level


def curve_fit(options):
    header("curve_fit", "Error")
    for f, truth in ((decay, np.array([4, 0.8, 1])), (peak, np.array([3, 2, 0.6, 0.5]))):
        for n in (30, 400, 6000, 100_000):
            rng, x = np.random.default_rng(options.seed), np.linspace(0, 5, n)
            y = rng.normal(f(x, *truth), 0.15) + 6 * (rng.random(n) < 0.05)
            jobs = {
                "ours": params_of(rhofast.curve_fit, f, x, y, 1.15 * truth),
                "SciPy": lambda f=f, x=x, y=y, start=1.15 * truth: optimize.curve_fit(
                    f, x, y, start, method="trf", loss="soft_l1", f_scale=0.15
                )[0],
            }
            report(f"{f.__name__}, {n:,}", jobs, partial(distance, truth))


def multi_index(options):
    from lightgbm import LGBMRegressor

    header("multi_index", "RMSE")
    truths = {
        "index": lambda X: np.sin(X[:, 0] + X[:, 2] - X[:, 4] / 2),
        "additive": lambda X: np.abs(X[:, 0]) + np.cos(2 * X[:, 3]) + X[:, 5] / 2,
        "steps": lambda X: (X[:, 0] > 0.3) * (1.0 + (X[:, 3] < 0)),
    }
    for n, p in options.shape or [(20_000, 8), (150_000, 15), (1_000_000, 8)]:
        for name, truth in truths.items():
            rng = np.random.default_rng(options.seed)
            X, new = regressions.correlated(rng, n, p), regressions.correlated(rng, 2000, p)
            y = rng.normal(truth(X), 0.5)
            jobs = {
                "ours": partial(rhofast.multi_index, X, y),
                "LightGBM": partial(LGBMRegressor(n_jobs=1, verbose=-1).fit, X, y),
            }
            report(
                f"{name}, {n:,} × {p}", jobs,
                lambda fit, truth=truth, new=new: distance(truth(new), fit.predict(new)),
            )  # fmt: skip


def select_features(options):
    header("select_features", "Wrong columns")
    for n, p in options.shape or [(200, 1000), (5000, 500), (800, 120)]:
        rng = np.random.default_rng(options.seed)
        X, true = regressions.correlated(rng, n, p), rng.choice(p, 6, replace=False)
        y = rng.normal(X[:, true] @ rng.choice([-1.0, 1.0], 6))
        slopes, seconds = peers.in_other_python("abess", X, y)
        report(
            f"{n:,} × {p:,}", {"ours": lambda X=X, y=y: rhofast.select_features(X, y).selected},
            lambda found, true=true: len(np.setxor1d(found, true)),
            {"abess": (np.flatnonzero(slopes), seconds)},
        )  # fmt: skip


def fit(options):
    def with_intervals(name, x):
        result = rhofast.fit(name, x)
        result.confidence_interval()
        return result.params

    header("fit", "Error")
    shapes = {
        "gamma": (3,), "weibull_min": (2.5,), "t": (4,), "beta": (3, 4), "genextreme": (0.1,),
        "cauchy": (), "genpareto": (0.2,), "logistic": (), "lognorm": (0.6,),
    }  # fmt: skip
    for name, shape in shapes.items():
        family = getattr(stats, name)
        x = family.rvs(*shape, size=500, random_state=options.seed)
        jobs = {"ours": partial(with_intervals, name, x), "SciPy": partial(family.fit, x)}
        report(name, jobs, partial(distance, np.array([*shape, 0, 1])))


def histogram(options):
    header("histogram", "Bins")
    for n in (1000, 1_000_000):
        x = np.random.default_rng(options.seed).gamma(3, size=n)
        jobs = {"ours": partial(rhofast.histogram, x), "NumPy": partial(np.histogram, x, "auto")}
        report(f"{n:,}", jobs, lambda result: len(result[0]))


def workers(options):
    rng = np.random.default_rng(options.seed)
    X, y, _ = regressions.generalised(rng, 1_000_000, 20, "gamma")
    wide, grid = regressions.correlated(rng, 40_000, 150), np.linspace(0, 9, 700)
    calls = {
        "regress, 1,000,000 × 20": partial(rhofast.regress, X, np.log(y)),
        "regress, 40,000 × 150": partial(rhofast.regress, wide, rng.normal(wide[:, 0])),
        "glm, 1,000,000 × 20": partial(rhofast.glm, X, y, family="gamma"),
        "smooth, 700 × 700": partial(rhofast.smooth, rng.normal(np.sin(grid * grid[:, None]))),
        "multi_index, 1,000,000 × 8": partial(rhofast.multi_index, X[:, :8].copy(), np.log(y)),
    }
    print("\n| Job | ms on one worker | Speed-up on two |")
    for label, call in calls.items():
        times, _ = race({count: partial(call, workers=count) for count in (1, 2)})
        print(f"| {label} | {times[1] * 1e3:.3g} | {times[1] / times[2]:.2f}× |", flush=True)


def factor(options):
    print("\n| 1,000 levels | ms | Over the time without them | Bytes a row |")
    for n in (100_000, 1_000_000):
        rng = np.random.default_rng(options.seed)
        X, levels = regressions.correlated(rng, n, 5), rng.integers(1000, size=n)
        eta = 0.3 * (X[:, 0] + rng.normal(size=1000)[levels])
        plain = pd.DataFrame(X).add_prefix("x")
        frames = {"with": plain.assign(g=pd.Categorical(levels)), "without": plain}
        for name, call, y in (
            ("regress", rhofast.regress, rng.normal(eta)),
            ("glm", partial(rhofast.glm, family="poisson"), rng.poisson(np.exp(eta))),
        ):
            jobs = {key: partial(call, frame, y) for key, frame in frames.items()}
            times, _ = race(jobs)
            print(
                f"| {name}, {n:,} | {times['with'] * 1e3:.3g} "
                f"| {times['with'] / times['without']:.1f} | {peak_bytes(jobs['with']) / n:.0f} |",
                flush=True,
            )


def chunks(options):
    import dask.array as da

    n, rng = 4_000_000, np.random.default_rng(options.seed)
    X, y, _ = regressions.generalised(rng, n, 10, "gamma")
    y[rng.random(n) < 0.02] *= 1000
    print("\n| 4,000,000 rows in 16 chunks | s | In memory | Largest gap, in standard errors |")
    for name, call, arrays in (
        ("regress", rhofast.regress, (X, X[:, 0] + rng.standard_t(3, n))),
        ("glm", partial(rhofast.glm, family="gamma"), (X, y)),
        ("fit", partial(rhofast.fit, "t"), (rng.standard_t(3, n),)),
    ):
        split = [da.from_array(one, (n // 16, -1)[: one.ndim], name=False) for one in arrays]
        times, fits = race({"whole": partial(call, *arrays), "split": partial(call, *split)}, 0, 1)
        gaps = np.abs(fits["split"].params - fits["whole"].params) / fits["whole"].standard_errors
        print(f"| {name} | {times['split']:.2f} | {times['whole']:.2f} | {gaps.max():.3f} |")


if __name__ == "__main__":
    families = ["poisson", "gamma", "binomial"]
    command.run(
        __doc__,
        (
            regress, glm, curve_fit, multi_index, select_features, fit, histogram, workers, factor,
            chunks,
        ),
        shape={"type": int, "nargs": 2, "action": "append", "metavar": ("N", "P")},
        family={"nargs": "+", "choices": [*families, "tweedie"], "default": families},
    )  # fmt: skip
