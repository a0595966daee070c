"""Small, quick panels of problems for each part of the package, on which constants are varied."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
import real_tables
from problems import curves, densities, indices, laws, regressions, responses, signals, surfaces
from scipy import stats


class Case(NamedTuple):
    """`answer` is given the package, since each variant of a constant has its own copy."""

    answer: Callable[[ModuleType], np.ndarray]
    loss: Callable[[np.ndarray], float]


def _against(truth: np.ndarray) -> Callable[[np.ndarray], float]:
    return lambda answer: np.sqrt(np.mean((answer - truth) ** 2))


def _real(line: str, every: int, spoilt: bool, function: str, **given: object) -> Iterator[Case]:
    for X, y in real_tables.tables(line, every):
        training, (new, seen) = real_tables.split(X, y)
        for table in real_tables.versions(*training, line).values() if spoilt else [training]:
            yield Case(
                lambda rf, t=table, new=new: getattr(rf, function)(*t, **given).predict(new),
                partial(real_tables.loss, y=seen, whole=y, line=line),
            )


def _estimate(function: str, truth: np.ndarray, *data: object, **given: object) -> Case:
    """Score the coefficients. Their standard errors count only as an answer that may move."""

    def answer(rf: ModuleType) -> np.ndarray:
        fit = getattr(rf, function)(*data, **given)
        return np.append(fit.params, fit.standard_errors)

    return Case(answer, lambda found: _against(truth)(found[: len(truth)]))


def engine(rng: np.random.Generator, every: int) -> Iterator[Case]:
    yield from _real("median", every, True, "regress")
    yield from _real("mean", 2 * every, True, "regress", target="mean")
    for line in ("poisson", "binomial", "gamma"):
        yield from _real(line, 2 * every, True, "glm", family=line)
    kinds = itertools.product(regressions.LAWS, regressions.CONTAMINATIONS)
    sizes = itertools.cycle(
        [(50, 3), (200, 5), (1000, 5), (400, 30), (200, 2), (20_000, 3), (30, 2)]
    )
    for (law, contamination), size in zip(kinds, sizes, strict=False):
        X, y, truth = regressions.regression(rng, *size, law, contamination)
        yield _estimate("regress", truth, X, y)
    for name in responses.NEW_LAWS:
        X, y, truth, given = responses.new_law(name, rng, 300)
        yield _estimate("glm", truth, X, y, **given)
    for law, level in itertools.product((stats.norm(), stats.t(3)), (0.3, 0.7)):
        for draw in (regressions.quantile_case, regressions.censored_case):
            X, y, given, truth = draw(rng, law, level)
            yield _estimate("regress", truth, X, y, **given)
    for law in (stats.expon(), stats.gumbel_r(), stats.gamma(0.5)):
        x = rng.uniform(-1, 1, 300)
        yield _estimate("regress", np.array([0, 1]), x, x + law.rvs(300, rng), errors=law)
    for spoil in ("none", "gross", "near", "leverage"):
        X, y, support = regressions.sparse_problem(rng, spoil, 0.8)
        yield Case(
            lambda rf, X=X, y=y: 1.0 * np.isin(np.arange(1000), rf.select_features(X, y).selected),
            lambda chosen, s=support: 1 + np.sum(chosen != np.isin(np.arange(1000), s)),
        )


def curve_fit(rng: np.random.Generator, every: int) -> Iterator[Case]:
    for name, n in itertools.product(curves.SHAPES, (20, 40, 70, 300)):
        f, x, y, truth, *_ = curves.problem(rng, name, n)
        start = truth if n < 300 else None
        yield Case(
            lambda rf, f=f, x=x, y=y, p0=start: f(x, *rf.curve_fit(f, x, y, p0).params),
            _against(f(x, *truth)),
        )


def distributions(rng: np.random.Generator, every: int) -> Iterator[Case]:
    for (name, shapes, _), spoil in itertools.product(laws.SETTINGS, laws.SPOILS):
        law = getattr(stats, name)(*shapes)
        x = laws.draw(rng, law, rng.choice([40, 200, 2000]), spoil)
        if rng.random() < 0.25:
            x = x.round(1)
        yield Case(
            lambda rf, name=name, x=x: np.asarray(rf.fit(name, x).params),
            lambda params, law=law: np.sqrt(abs(laws.hellinger(law, law.dist(*params)))),
        )
    for name, draw, pdf, ppf in densities.laws():
        x = draw(1000, rng) if name in densities.MIXTURES else draw(size=1000, random_state=rng)
        points = ppf((np.arange(200) + 0.5) / 200)

        def heights(rf: ModuleType, x: np.ndarray = x, points: np.ndarray = points) -> np.ndarray:
            density, edges = rf.histogram(x)
            return np.pad(density, 1)[edges.searchsorted(points)]

        def loss(found: np.ndarray, truth: np.ndarray = pdf(points)) -> float:  # noqa: B008
            return np.sqrt(np.mean((1 - np.sqrt(found / truth)) ** 2))

        yield Case(heights, loss)
        yield Case(lambda rf, x=x, points=points: rf.density(x).pdf(points), loss)


def arrays(rng: np.random.Generator, every: int) -> Iterator[Case]:
    for kind, noise in itertools.product(surfaces.KINDS[:4], (0.1, 1.0)):
        y, truth, _ = surfaces.draw(rng.integers(2**31), (48, 48), kind, noise)
        yield Case(lambda rf, y=y: rf.smooth(y).estimate, _against(truth))
    names = itertools.cycle(["Blocks", "wave", "Doppler", "Bumps"])
    for (_, truth), draw in zip(signals.truths(names), signals.NOISE_LAWS.values(), strict=False):
        y = draw(rng, truth)
        yield Case(lambda rf, y=y: rf.smooth(y).estimate, _against(truth))
    for _, picture in signals.truths(["camera", "coins"]):
        truth = picture[::4, ::4]
        y = rng.normal(truth, 0.1)
        yield Case(lambda rf, y=y: rf.smooth(y).estimate, _against(truth))
        y = y + (rng.random(y.shape) < 0.05)
        yield Case(lambda rf, y=y: rf.smooth(y, contamination="auto").estimate, _against(truth))


def scattered(rng: np.random.Generator, every: int) -> Iterator[Case]:
    yield from _real("mean", 3 * every, False, "multi_index")
    for line in ("poisson", "binomial"):
        yield from _real(line, 8 * every, False, "multi_index", family=line)
    for kind, share in itertools.product(indices.KINDS, (0, 0.05)):
        X, y, new, truth, _ = indices.problem(rng.integers(2**31), 500, 4, kind)
        y += 20 * (rng.random(len(y)) < share)
        yield Case(
            lambda rf, X=X, y=y, new=new[:500]: rf.multi_index(X, y).predict(new),
            _against(truth[:500]),
        )


PANELS = {one.__name__: one for one in (engine, curve_fit, distributions, arrays, scattered)}
