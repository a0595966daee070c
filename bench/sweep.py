"""Fit every SciPy family at the example parameters of its documentation, beside SciPy's own fit."""

import signal
import time
import timeit

import command
import numpy as np
from problems import laws
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import rhofast

N_SAMPLES = 500
BAD = 5  # n h^2; maximum likelihood has about 1/8 for each regular parameter


def give_up(*_):
    raise TimeoutError


def loss(law, fitted, draws):
    """Use the fresh draws where the quantile function is a numerical search."""
    if timeit.timeit(lambda: law.ppf([0.1, 0.3, 0.6]), number=1) < 1.5e-3 or hasattr(law, "pmf"):
        return laws.hellinger(law, fitted)
    ratios = np.exp((fitted.logpdf(draws) - law.logpdf(draws)) / 2)
    return np.mean((1 - ratios) ** 2) / 2


def attempt(job, law, draws, seconds):
    """Return the loss and the time of a fit, or NaN for what fails or takes too long."""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        start = time.perf_counter()
        fitted = job()
        spent = time.perf_counter() - start
        signal.alarm(0)
        return N_SAMPLES * loss(law, law.dist(*fitted), draws), spent
    except TimeoutError, ValueError, RuntimeError:
        return np.nan, np.nan
    finally:
        signal.alarm(0)


def one_family(task):
    name, shapes, options = task
    law, rng = getattr(stats, name)(*shapes), np.random.default_rng(options.seed)
    clean = laws.draw(rng, law, N_SAMPLES)
    spoiled = laws.draw(rng, law, N_SAMPLES, "spread")
    jobs = [lambda x=x: rhofast.fit(name, x).params for x in (clean, spoiled)]
    jobs += [lambda: laws.scipy_fit(name, clean)] * (not options.discrete)
    draws = laws.draw(rng, law, N_SAMPLES)
    rhofast.fit("norm", draws)  # the first call imports what it needs
    return np.array([attempt(job, law, draws, options.seconds) for job in jobs])


def families(options):
    examples = [
        one for one in (distdiscrete if options.discrete else distcont) if type(one[0]) is str
    ]
    tasks = [
        (name, shapes, options)
        for name, shapes in examples
        if name not in options.skip and name in (options.names or [name])
    ]
    print("Losses n h^2 (clean, 5% outliers, SciPy on clean) and times, where one is remarkable")
    results = []
    for (name, *_), result in zip(
        tasks, command.spread(one_family, tasks, options.workers), strict=True
    ):
        results.append(result)
        if not (result[:2, 0].max() < BAD and result[0, 1] < 3 * result[-1, 1]):
            print(name, result[:, 0].round(1), (1e3 * result[:, 1]).round(1), "ms", flush=True)
    losses, times = np.array(results).T
    ratios = times[0] / times[-1]
    print(f"{len(tasks)} settings; losses under {BAD}: {(losses < BAD).sum(axis=1)}")
    print(f"time over SciPy's: median {np.nanmedian(ratios):.2f}, over 3 for {(ratios > 3).sum()}")


if __name__ == "__main__":
    command.run(
        __doc__,
        (families,),
        names={"nargs": "+", "help": "by default, all"},
        skip={"nargs": "+", "default": []},
        discrete={"action": "store_true"},
        seconds={"type": int, "default": 20, "help": "give up on a fit after this"},
        workers={"type": int, "default": 1},
    )
