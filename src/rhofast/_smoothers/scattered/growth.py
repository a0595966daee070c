"""Gather the structures of a table: grow sums of terms from nothing and from the additive model.

The search tempers rows of large residual, and rejects only the very far, since to an unfinished
model a real feature looks like outliers.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from math import inf

import numpy as np

from rhofast._data.validation import Floats
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.model import Points, SumOfTerms
from rhofast._smoothers.scattered.pursuit import Pursuit
from rhofast._smoothers.scattered.terms import Term
from rhofast._smoothers.shrinkage import CP_COST
from rhofast.families._reference import GAUSSIAN_MAD

NAMES = (
    "constant", "linear", "single index", "additive", "projection pursuit", "multi-index", "mixed",
)  # fmt: skip


def label(model: SumOfTerms, allowed: Collection[str] = NAMES) -> str | None:
    """Return the simplest allowed structure that holds a model, if there is one."""
    terms = model.terms
    ridges = all(term.width == 1 for term in terms)
    holds = (
        not terms, all(term.straight for term in terms), ridges and len(terms) < 2,
        ridges and all(term.aligned for term in terms), ridges, len(terms) < 2, True,
    )  # fmt: skip
    return next((name for name in itertools.compress(NAMES, holds) if name in allowed), None)


def tempered(base: Points, residuals: Floats) -> tuple[Points, Floats]:
    """Return weights under which no row's square passes a bound, and the clipped residuals."""
    sizes = np.abs(residuals) * np.sqrt(base.weights)
    middle, high = np.quantile(sizes[:: 1 + len(sizes) // 1000], [0.5, 0.75])
    bound = tuning.TEMPER * max(
        middle / GAUSSIAN_MAD, min(high / 1.3, 2.5 * middle), base.least_scale
    )
    shares = bound / np.maximum(sizes, bound)
    # Clipped residuals still add up if they are many, so the farthest lose weight altogether.
    fading = np.minimum(tuning.FADING * shares, 1)
    weights, count = base.weights * (shares * fading) ** 2, float(fading @ fading)
    return base._replace(weights=weights, n_sound=count), residuals * shares * fading


class TermSearch:
    """The search on one sample. `pool` keeps the terms of every model worth a second look."""

    def __init__(self, base: Points, allowed: Collection[str]) -> None:
        self.base = base
        self.width, self.pursuit = len(base.columns), Pursuit(base.columns)
        ends = base.columns.min(axis=1, keepdims=True), base.columns.max(axis=1, keepdims=True)
        self.binary = ((base.columns == ends[0]) | (base.columns == ends[1])).all(axis=1).tolist()
        self.pool: list[list[Term]] = []
        self.blocks = self.width > 1 and bool({"multi-index", "mixed"} & set(allowed))
        self.most = tuning.MAX_GROWTH if self.blocks or "projection pursuit" in allowed else 1
        self.turns = self.width > 1 and (self.most > 1 or "single index" in allowed)

    def retempered(self, model: SumOfTerms, n_rounds: int = 1) -> SumOfTerms:
        """Temper the rows by a model's residuals and fit it again, while that changes much."""
        for _ in range(n_rounds):
            points = tempered(self.base, model.residuals)[0]
            before, after = (one.weights @ model.residuals**2 for one in (model.points, points))
            if (
                abs(after / (before + 1e-300) - 1) < tuning.STEADY
                and np.mean(points.weights > 4 * model.points.weights) < 0.002
            ):
                break
            model = SumOfTerms(points, model.terms).refined(3, 3.0)
        return model

    def start(self, terms: Sequence[Term], residuals: Floats) -> SumOfTerms:
        model = SumOfTerms(tempered(self.base, residuals)[0], terms, 3)
        return self.retempered(model.refined(3, 2.0), 5)

    def _with_term(self, model: SumOfTerms) -> Iterator[SumOfTerms]:
        points, clipped = model.points, tempered(self.base, model.residuals)[1]
        found = self.pursuit.directions(clipped, self.base.weights, 3)
        rest = points._replace(y=model.residuals)
        empty, tries = SumOfTerms(rest, []).score, list[SumOfTerms]()
        bar = empty + tuning.SLACK
        for direction, gain, n_bins in found:
            if gain > max(0.4 * found[0][1], self.width / 2 - 4) or not tries:
                term = Term.along(direction).resolving(n_bins)
                tries.append(SumOfTerms(rest, [term], 2).refined(5, 3.0, bar))
                bar = min(bar, tries[-1].score + tuning.SLACK)
        if not tries:
            return
        best = min(tries, key=lambda one: one.score)
        thinner = best.thinned()
        # Loadings that look idle now may be needed once the other terms have moved.
        best = thinner if all(term.aligned for term in thinner.terms) else best
        if best.terms and thinner.score < empty + tuning.SLACK:
            yield self._distinct(
                SumOfTerms(points, [*model.terms, *best.terms]).refined(8, 2.0, model.score)
            )

    def _distinct(self, model: SumOfTerms) -> SumOfTerms:
        """Merge single indices that have come to the same direction."""
        terms = model.terms
        for i, j in itertools.combinations(range(len(terms)), 2):
            if terms[i].width > 1 or terms[j].width > 1:
                continue
            cosine = abs(self.pursuit.cosines(terms[i].directions, terms[j].directions)[0, 0])
            if cosine > tuning.PARALLEL:
                del terms[min(i, j, key=lambda k: terms[k].cutoffs[0] * bool(terms[k].power))]
                merged = SumOfTerms(model.points, terms, 2).refined(4, 2.0)
                same = cosine > 1 - 1e-9
                return merged if same or merged.score < model.score + tuning.NEAR else model
        return model

    def _with_block(self, model: SumOfTerms, eager: bool) -> Iterator[SumOfTerms]:
        """Join the pair whose products explain most, with any other terms in their plane.

        Unless eager, there must be such a term.
        """
        singles = [piece for piece in model.live if len(piece.sizes) == 1]
        if len(singles) < 2:
            return
        indices, points = np.concatenate([piece.indices for piece in singles]), model.points
        t = np.tanh((indices - np.median(indices[:, :500], axis=1, keepdims=True)) / 2)
        powers = np.linalg.qr(np.stack([np.ones_like(t), t, t * t, t * t * t], axis=-1)).Q
        table = np.hstack(list(powers[..., 1:]))
        sums = table.T * (points.weights * model.residuals) @ table
        spreads = table.T**2 * (points.weights * model.residuals) ** 2 @ table**2
        squares = (sums**2 / (spreads + 1e-300)).reshape(len(singles), 3, -1, 3)
        gains = np.max([squares[:, :k, :, :k].sum(axis=(1, 3)) - k * k for k in (1, 2, 3)], axis=0)
        directions = np.concatenate([piece.term.directions for piece in singles])
        cosines, options = self.pursuit.cosines(directions, directions), []
        for i, j in itertools.combinations(range(len(singles)), 2):
            if abs(cosines[i, j]) < tuning.PARALLEL:
                a, b, c = cosines[i], cosines[j], cosines[i, j]
                inside = np.flatnonzero(
                    a**2 + b**2 - 2 * c * a * b > tuning.IN_PLANE**2 * (1 - c**2)
                )
                saved = sum(
                    tuning.RIDGE_COST + CP_COST * self.width for k in inside if k not in (i, j)
                )
                options.append((gains[i, j] + saved, i, j, inside.tolist()))
        gain, i, j, joined = max(options, default=(0, 0, 0, []))
        if gain < tuning.BLOCK_EVIDENCE[0] + tuning.BLOCK_EVIDENCE[1] * len(singles) or not (
            eager or len(joined) > 2
        ):
            return
        rest = [piece.term for piece in model.live if piece not in [singles[k] for k in joined]]
        block = self._block(singles[i].term, singles[j].term)
        yield SumOfTerms(points, [block, *rest], 3).refined(8, 2.0, model.score)

    def _block(self, first: Term, second: Term) -> Term:
        pair = np.vstack([first.directions, second.directions])
        if first.aligned and second.aligned:
            block = Term.on_axes(np.abs(pair).argmax(axis=1).tolist(), self.width)
            return block._replace(directions=pair) if first.levels or second.levels else block
        covariance = self.pursuit.covariance
        pair[1] -= pair[0] * (pair[1] @ covariance @ pair[0]) / (pair[0] @ covariance @ pair[0])
        return Term.along(pair / np.linalg.norm(pair, axis=1, keepdims=True))

    def _pruned(self, model: SumOfTerms) -> SumOfTerms:
        """Drop a term that later ones have made needless, trying those that do least."""
        while len(model.terms) > 1 and any(not term.aligned for term in model.terms):
            losses = [model.worth(one)[0] for one in itertools.compress(model.places, model.alive)]
            worst, terms = int(np.argmin(losses)), model.terms
            if losses[worst] > max(tuning.NEEDLESS[0], tuning.NEEDLESS[1] * sum(losses)):
                break
            trial = SumOfTerms(model.points, terms[:worst] + terms[worst + 1 :]).refined(
                5, 2.0, model.score
            )
            if trial.score > model.score:
                break
            model = trial
        return model

    def grow(
        self, model: SumOfTerms, n_rounds: int, room: float = inf, turns: bool = True
    ) -> SumOfTerms:
        """Add terms and blocks while they pay, and the degrees of freedom are under `room`."""
        for _ in range(n_rounds):
            if (
                model.freedom + model.searched + self.width > room
                or len(model.terms) > tuning.MOST_TERMS
                or len(model.solution) > tuning.MOST_MODES
            ):
                break
            trials = list(self._with_term(model)) if self.turns and turns else []
            # A block can pass for two ridges and part of a third, so ridges go first.
            wider = trials[0] if trials and trials[0].score < model.score - 1 else model
            if self.blocks:
                trials += self._with_block(wider, wider is model or len(wider.terms) > 4)
            self.pool += [one.terms for one in trials if one.score < model.score + tuning.NEAR]
            best = min(trials, key=lambda one: one.score, default=model)
            if not best.score < model.score - 1:
                break
            model = self.retempered(self._pruned(best), 3)
            self.pool.append(model.terms)
        return model

    def completed(self, terms: Sequence[Term], singles: Sequence[Term]) -> list[Term]:
        """Add to some terms each factor, then each term of one column, that they do not touch."""
        result, taken = list(terms), np.zeros(self.width, bool)
        for term in terms:
            taken |= term.directions.any(axis=0)
        for term in (*self.base.factors, *singles):
            if not term.directions[:, taken].any():
                result.append(term)
                taken |= term.directions.any(axis=0)
        return result

    def additive(self, residuals: Floats, linear: bool = False) -> SumOfTerms:
        terms = [Term.on_axes([j], self.width, linear or self.binary[j]) for j in range(self.width)]
        if not linear:
            fineness = self.pursuit.fineness(tempered(self.base, residuals)[1], self.base.weights)
            terms = [
                one.resolving(k * bool(one.power)) for one, k in zip(terms, fineness, strict=True)
            ]
        model = self.start(self.completed([], terms), residuals)
        self.pool.append(model.terms)
        return model

    def run(self, known: SumOfTerms | None) -> SumOfTerms:
        """Return the best model, starting afresh or from that of a smaller sample."""
        if known is not None:
            residuals = self.base.y - known.predict(self.base)
            return self.grow(self.start(known.terms, residuals), 3 * (self.most > 1))
        centred = self.base.y - np.median(self.base.y)
        additive = self.additive(centred)
        self.pool += [[], self.additive(additive.residuals, True).terms]
        if not self.turns:
            return additive
        ridge = self.grow(self.start([], additive.residuals if additive.terms else centred), 1)
        if self.most == 1:
            return ridge
        room = inf
        if ridge.terms and len(additive.terms) > 2 and self.better(additive, ridge) is additive:
            ridge = self.grow(ridge, 1)
        if self.better(additive, ridge) is additive:
            paired = self.grow(additive, 2, turns=False)
            additive = self.grow(paired, 1)
            if additive is paired:  # nothing is missing, so only a smaller model could do better
                room = additive.freedom + additive.searched
        ridge = self.grow(ridge, tuning.MAX_GROWTH * bool(ridge.terms), room)
        if room == inf and (len(ridge.terms) > 4 or self.better(additive, ridge) is additive):
            additive = self.grow(additive, tuning.MAX_GROWTH)
        return self.better(additive, ridge)

    def better(self, first: SumOfTerms, second: SumOfTerms) -> SumOfTerms:
        """Compare two models that have their own weights, by a bounded loss."""
        tight = min((first, second), key=lambda one: one.variance)
        bound = tuning.LOSS_BOUND * tight.variance

        def risk(model: SumOfTerms) -> float:
            squares = np.log1p(np.minimum(self.base.weights * model.residuals**2 / bound, 1e3))
            return tuning.LOSS_BOUND * squares.sum() + CP_COST * (model.freedom + model.searched)

        return min((first, second), key=risk)


def gather(
    points: Points, allowed: Collection[str], best: SumOfTerms | None = None
) -> tuple[SumOfTerms, list[list[Term]]]:
    """Return the best model that the search finds, and the terms of its rivals.

    The rows must be in random order. The search goes on from `best`, if that is given.
    """
    searched, pool = points.n_searched, list[list[Term]]()
    count = tuning.FIRST_ROWS if best is None else searched
    while True:
        count = searched if searched < 1.7 * count else count
        growth = TermSearch(points.head(count), allowed)
        best = growth.run(best)
        pool += growth.pool
        if count == len(points.y):
            return best, pool
        terms = best.terms
        if all(term.aligned for term in terms) and len(terms) != growth.width:
            # A column too weak for this sample may show on the next.
            singles = [Term.on_axes([j], growth.width) for j in range(growth.width)]
            terms = growth.completed(terms, singles)
            best = SumOfTerms(best.points, terms, 0)
        if count == searched:
            best = SumOfTerms(tempered(points, points.y - best.predict(points))[0], terms, 3)
            # Terms that keep nothing would slow every later pass over the rows.
            return best if all(best.alive) else SumOfTerms(best.points, best.terms), pool
        count *= tuning.MORE_ROWS
