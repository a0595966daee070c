"""`fit` and `histogram` beside SciPy and NumPy: loss, time, coverage and rates."""

import command
import numpy as np
from problems import laws
from scipy import stats
from timing import race

import rhofast

CLOSED_FORMS = ("norm", "laplace", "uniform", "expon")  # SciPy does not search for these
RULES = ("auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt")


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


def frozen(setting):
    return getattr(stats, setting[0])(*setting[1])


def mean_losses(task):
    """Return mean n h^2 for rhofast and SciPy (rows), under each way of spoiling (columns)."""
    setting, seed = task
    law, name, result = frozen(setting), setting[0], np.zeros((40, 2, len(laws.SPOILS)))
    for run, j in np.ndindex(len(result), len(laws.SPOILS)):
        x = laws.draw(np.random.default_rng(seed + run), law, 500, laws.SPOILS[j])
        result[run, 0, j] = 500 * laws.hellinger(law, rhofast.fit(name, x).distribution)
        slow = j and run >= 8
        result[run, 1, j] = (
            np.nan if slow else 500 * laws.hellinger(law, law.dist(*laws.scipy_fit(name, x)))
        )
    return np.nanmean(result, axis=0)


def loss(options):
    print(f"Mean n h^2 at n=500, rhofast/SciPy\n| law | {' | '.join(laws.SPOILS)} |")
    table = np.array(
        list(command.spread(mean_losses, [(one, options.seed) for one in laws.SETTINGS]))
    )
    for (name, parameters, _), row in zip(laws.SETTINGS, table, strict=True):
        print(f"| {name}{parameters} | {' | '.join(f'{a:.2f}/{b:.3g}' for a, b in row.T)} |")
    ratios = table[:, 0] / table[:, 1]
    unbounded = [one[2] for one in laws.SETTINGS]
    print(f"clean: {geometric_mean(ratios[:, 0]):.2f}x SciPy's, worst {ratios[:, 0].max():.2f}")
    print(f"unbounded likelihoods: {ratios[unbounded, 0].round(3)}")
    for j in (1, 2, 3):
        below = 1 / geometric_mean(ratios[:, j])
        print(
            f"{laws.SPOILS[j]}: {below:.0f}x below SciPy's, worst loss {table[:, 0, j].max():.2f}"
        )


def speed(options):
    sizes, ratios = (100, 1000, 30_000, 1_000_000), []
    print(f"| law | {' | '.join(f'n={n:,}: ms, speed-up (loss/SciPy)' for n in sizes)} |")
    for setting in {one[0]: one for one in reversed(laws.SETTINGS)}.values():
        name, law, cells = setting[0], frozen(setting), []
        for n in sizes:
            x = laws.draw(np.random.default_rng(options.seed), law, n)
            jobs = {
                "ours": lambda x=x, name=name: rhofast.fit(name, x),
                "scipy": lambda x=x, name=name: laws.scipy_fit(name, x),
            }
            if hasattr(law, "pmf") and n > 30_000:
                continue  # SciPy takes minutes
            times, answers = race(jobs, 0.3, 1 if n > 1000 else 3)
            losses = [
                n * laws.hellinger(law, one)
                for one in (answers["ours"].distribution, law.dist(*answers["scipy"]))
            ]
            ratio = times["scipy"] / times["ours"]
            ratios += [ratio] * (name not in CLOSED_FORMS)
            cells.append(
                f"{times['ours'] * 1e3:.2f}, {ratio:.1f}x ({losses[0]:.1f}/{losses[1]:.2g})"
            )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"Where SciPy searches: geometric mean {geometric_mean(ratios):.0f}x")


def covered(task):
    setting, seed = task
    law, hits = frozen(setting), []
    for run in range(300):
        x = laws.draw(np.random.default_rng(seed + run), law, 200)
        low, high = rhofast.fit(setting[0], x).confidence_interval()[: len(setting[1])].T
        hits.append((low <= setting[1]) & (setting[1] <= high))
    return 100 * np.mean(hits, axis=0)


def coverage(options):
    rows = command.spread(covered, [(one, options.seed) for one in laws.SETTINGS])
    for (name, parameters, _), row in zip(laws.SETTINGS, rows, strict=True):
        print(f"| {name}{parameters} | {', '.join(f'{one:.1f}' for one in row)} |", flush=True)


def spike(x, loc):
    return np.where(np.abs(x - loc) < 1, -np.log(16 * np.abs(x - loc)) / 2, -np.inf)


def rates(options):
    """The translation families of the paper's section 1.1. Saves rates.png."""
    import matplotlib.pyplot as plt

    def located(name):
        return lambda x: rhofast.fit(name, x, fixed={"scale": 1}).params[0]

    cases = {
        "Gaussian": (located("norm"), lambda rng, n: rng.normal(size=n)),
        "Cauchy": (located("cauchy"), lambda rng, n: rng.standard_cauchy(n)),
        "uniform": (located("uniform"), lambda rng, n: rng.random(n)),
        "$|x|^{-1/2}/4$": (
            lambda x: rhofast.fit(spike, x, bounds={"loc": (-np.inf, np.inf)}).params[0],
            lambda rng, n: rng.choice([-1, 1], n) * rng.random(n) ** 2,
        ),
    }
    sizes, rng = np.geomspace(30, 30_000, 7).astype(int), np.random.default_rng(options.seed)
    figure, axis = plt.subplots(figsize=(6, 4), layout="constrained")
    for label, (estimate, sample) in cases.items():
        errors = [np.median([abs(estimate(sample(rng, n))) for _ in range(100)]) for n in sizes]
        slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
        axis.loglog(sizes, errors, "o-", label=f"{label}: slope {slope:.2f}")
        print(f"{label}: error goes as n^{slope:.2f}")
    axis.set(xlabel="n", ylabel="median error of the location")
    axis.legend()
    figure.savefig("rates.png", dpi=80)


def histogram_loss(law, density, edges):
    """Integrate the root of the law's density over fine cells of each bin."""
    cuts = np.unique(np.concatenate([edges, law.ppf(1 / (1 + np.exp(np.linspace(-12, 12, 2000))))]))
    cuts = cuts[(edges[0] <= cuts) & (cuts <= edges[-1])]
    masses = density[edges.searchsorted(cuts[:-1], "right") - 1] * np.diff(cuts)
    return 1 - np.sqrt(masses * np.diff(law.cdf(cuts)).clip(0)).sum()


def histograms(options):
    cases = {
        "normal": stats.norm(), "uniform": stats.uniform(), "gamma(2)": stats.gamma(2),
        "exponential": stats.expon(), "lognormal": stats.lognorm(1), "t3": stats.t(3),
        "cauchy": stats.cauchy(), "gamma(0.5)": stats.gamma(0.5), "arcsine": stats.arcsine(),
        "two peaks": stats.dgamma(4), "beta(2, 2)": stats.beta(2, 2),
    }  # fmt: skip
    ratios = []
    for name, law in cases.items():
        losses = []
        for run in range(40):
            x = law.rvs(1000, random_state=options.seed + run)
            fits = [rhofast.histogram(x), *(np.histogram(x, rule, density=True) for rule in RULES)]
            losses.append([histogram_loss(law, *one) for one in fits])
        own, *others = np.mean(losses, axis=0)
        ratios.append(own / min(others))
        print(f"| {name} | {1000 * own:.1f} | {ratios[-1]:.2f} ({RULES[np.argmin(others)]}) |")
    print(f"geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")
    for n in (1000, 1_000_000):
        x = np.random.default_rng(options.seed).normal(size=n)
        times, _ = race(
            {"ours": lambda x=x: rhofast.histogram(x), "numpy": lambda x=x: np.histogram(x, "auto")}
        )
        print(f"n={n}: {times['ours'] * 1e3:.1f} ms, {times['ours'] / times['numpy']:.1f}x NumPy's")


if __name__ == "__main__":
    command.run(__doc__, (loss, speed, coverage, rates, histograms))
