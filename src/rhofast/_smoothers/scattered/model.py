"""A sum of terms fitted to scattered points by penalised least squares, and turns of it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import inf, log
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.terms import Piece, Term
from rhofast._smoothers.shrinkage import CP_COST, CUTOFF_COST
from rhofast._threads import ordered_map, spans

_BLOCK = 32_768  # rows in a task for a thread


class Points(NamedTuple):
    """Standardised columns, one to a row, with a response and its precisions."""

    columns: Floats
    y: Floats
    weights: Floats
    n_sound: float  # rows that are no outliers
    least_variance: float
    least_scale: float  # the size of residual that rounding, or the levels of y, can explain
    factors: tuple[Term, ...] = ()  # each stands for its dummies
    known_variance: bool = False  # whether the weights are the precisions themselves
    least_dispersion: float = 0.0  # a bound on the variance that the law of y sets
    workers: int = 1

    @property
    def n_searched(self) -> int:
        """The number of rows on which structures are sought and compared."""
        count = max(tuning.SEARCHED_ROWS, int(tuning.SEARCHED_SHARE * len(self.y)))
        count *= tuning.BINARY_ROWS if self.known_variance else 1
        return len(self.y) if len(self.y) < 1.7 * count else count

    def by_blocks[Result](self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """Apply a function to blocks of the rows, which do not depend on the workers."""
        return ordered_map(function, spans(len(self.y), _BLOCK), self.workers)

    def head(self, count: int) -> Points:
        if count >= len(self.y):
            return self
        share = count / len(self.y)
        columns = np.ascontiguousarray(self.columns[:, :count])
        return self._replace(
            columns=columns,
            y=self.y[:count],
            weights=self.weights[:count],
            n_sound=share * self.n_sound,
        )


def splines_of(pieces: Sequence[Piece], indices: Sequence[Floats]) -> core.Terms:
    sizes = [size for piece in pieces for size in piece.sizes]
    warps = np.concatenate([piece.warps for piece in pieces])
    return core.Terms([len(piece.sizes) for piece in pieces], sizes, warps, np.concatenate(indices))


def splines_at(pieces: Sequence[Piece], columns: Floats) -> core.Terms:
    return splines_of(pieces, [piece.term.directions @ columns for piece in pieces])


def values_at(pieces: Sequence[Piece], coefficients: Floats, columns: Floats) -> Floats:
    return splines_at(pieces, columns).evaluate(coefficients)


class SumOfTerms:
    """Some terms, tuned by their evidence. One that keeps nothing stays, but is not in `terms`."""

    def __init__(self, points: Points, terms: Sequence[Term], n_tunings: int = 1) -> None:
        self.points = points
        # The constant needs splines too, so an empty model gets a term that keeps nothing.
        given = terms or [Term.on_axes([0], len(points.columns), True)._replace(trend=(0.0, 0.0))]
        self.pieces = [Piece(term, points.columns, points.n_sound) for term in given]
        self.gram, self.products = _summed(
            points.by_blocks(
                lambda rows: self.splines(rows).normal_equations(
                    points.weights[rows], points.y[rows]
                )
            )
        )
        self.total = float(points.weights @ points.y**2)
        stops = itertools.accumulate((piece.size for piece in self.pieces), initial=0)
        self.spans = list(itertools.starmap(slice, itertools.pairwise(stops)))
        self._known_modes = [np.zeros(piece.modes.shape[1], bool) for piece in self.pieces]
        self._modal_gram = np.zeros((0, 0))
        self.solve()
        for _ in range(n_tunings * bool(terms)):
            self.retune()

    def splines(self, rows: slice) -> core.Terms:
        return splines_of(self.pieces, [piece.indices[:, rows] for piece in self.pieces])

    @property
    def alive(self) -> list[bool]:
        return [bool(used.any()) for used in self.used]

    @property
    def live(self) -> list[Piece]:
        return list(itertools.compress(self.pieces, self.alive))

    @property
    def terms(self) -> list[Term]:
        return [piece.term for piece in self.live]

    def solve(self, roughness: float = 1.0) -> None:
        """Fit at the terms' tunings, with the waves' variances multiplied by `roughness`."""
        variances = [piece.variances() for piece in self.pieces]
        least = tuning.LEAST_KEPT / float(self.gram[self.spans[0], self.spans[0]].sum())
        self.used = [one > least for one in variances]
        stops = list(itertools.accumulate((int(one.sum()) for one in self.used), initial=1))
        self.places = list(itertools.starmap(slice, itertools.pairwise(stops)))
        self.basis, self.waves = np.zeros((len(self.gram), stops[-1])), np.zeros(stops[-1], bool)
        self.basis[self.spans[0], 0], self.penalties = 1.0, np.full(stops[-1], 1e-9)
        for k, (piece, used, place) in enumerate(
            zip(self.pieces, self.used, self.places, strict=True)
        ):
            self.basis[self.spans[k], place] = piece.modes[:, used]
            self.penalties[place] = 1 / variances[k][used]
            self.waves[place.start + np.count_nonzero(used[: piece.n_monomials]) : place.stop] = (
                True
            )
        self.penalties[self.waves] /= roughness
        matrix, products = self.in_modes()
        self.penalties = np.maximum(self.penalties, 1e-11 * matrix.diagonal())
        matrix.flat[:: len(matrix) + 1] += self.penalties
        self.inverse, log_determinant = _invert(matrix)
        self.solution = self.inverse @ products
        self.solution += self.inverse @ (products - matrix @ self.solution)
        self.coefficients = self.basis @ self.solution
        self.misfit = max(self.total - float(self.solution @ products), 0.0)  # with the penalty
        self.complexity = log_determinant - np.log(self.penalties[1:]).sum()
        self.freedom = float(len(matrix) - self.inverse.diagonal() @ self.penalties)
        for name in ("residuals", "curvature"):
            self.__dict__.pop(name, None)

    def in_modes(self) -> tuple[Floats, Floats]:
        """Return the normal equations of the modes in use."""
        used, known = (np.concatenate([[True], *one]) for one in (self.used, self._known_modes))
        if len(self._modal_gram) and not (used & ~known).any():  # tuning mostly drops modes
            kept = np.flatnonzero(used[known])
            return self._modal_gram.take(kept, 0).take(kept, 1), self.products @ self.basis
        # The basis is block diagonal, with the constant in the first block, and the result is
        # symmetric, so only the blocks on and above the diagonal are multiplied.
        places = [slice(0, self.places[0].stop), *self.places[1:]]
        blocks = list(zip(self.spans, places, strict=True))
        half, matrix = np.empty(self.basis.shape), np.empty((self.basis.shape[1],) * 2)
        for span, place in blocks:
            half[: span.stop, place] = self.gram[: span.stop, span] @ self.basis[span, place]
        for span, place in blocks:
            matrix[place, place.start :] = self.basis[span, place].T @ half[span, place.start :]
            matrix[place.stop :, place] = matrix[place, place.stop :].T
        self._known_modes, self._modal_gram = self.used, matrix
        return matrix.copy(), self.products @ self.basis

    def worth(self, place: slice) -> tuple[float, float]:
        """Return the rise in misfit, and in score, from leaving out some modes."""
        inverse, log_determinant = _invert(self.inverse[place, place])
        rise = float(self.solution[place] @ inverse @ self.solution[place]) / self.variance
        return rise, rise + log_determinant + np.log(self.penalties[place]).sum()

    def retune(self) -> None:
        diagonal = self.inverse.diagonal()
        kept = np.maximum(1 - diagonal * self.penalties, 1e-9)
        squares, doubts = (self.solution / kept) ** 2 / self.variance, diagonal / kept
        count = float(self.gram[self.spans[0], self.spans[0]].sum())
        # Among many columns and few rows, some look useful by chance.
        least = tuning.IDLE - 2 + min(10 * len(self.pieces) / self.points.n_sound, 4)
        for piece, used, place in zip(self.pieces, self.used, self.places, strict=True):
            first = place.stop - np.count_nonzero(self.waves[place])
            rise, gain = self.worth(slice(first, place.stop)) if first < place.stop else (0.0, 0.0)
            piece.retune(used, squares[place], doubts[place], count)
            if gain < tuning.LEAST_GAIN and rise < tuning.LEAST_RISE and not piece.term.levels:
                trend = np.array(piece.term.trend)
                # Prune the polynomial part only after the waves are gone, since they can mask it.
                if first == place.stop:
                    limits = [least] * piece.term.width + [tuning.IDLE + 3] * (
                        len(trend) - piece.term.width
                    )
                    shown = used[: len(trend)]
                    trend[shown] *= squares[place] > doubts[place] * np.array(limits)[shown]
                piece.term = piece.term._replace(power=0.0, trend=tuple(trend.tolist()))
        self.solve()

    @property
    def searched(self) -> float:
        """The degrees of freedom spent on directions and tuning."""
        return sum(
            CUTOFF_COST * (term.width if term.power else 0.25)
            + tuning.LOADING_COST * np.count_nonzero(term.free)
            + tuning.SEARCH_COST * (not term.aligned)
            for term in self.terms
        )

    @property
    def variance(self) -> float:
        if self.points.known_variance:
            return 1.0
        turned = sum(np.count_nonzero(piece.term.free) for piece in self.pieces)
        spare = max(self.points.n_sound - 1 - turned, 0.1 * self.points.n_sound)
        return max(self.misfit / spare, self.points.least_variance, self.points.least_dispersion)

    @property
    def score(self) -> float:
        """Minus twice the log evidence, plus Mallows's price for what was searched."""
        count, searched = self.points.n_sound, self.searched
        if self.points.known_variance:
            return self.misfit + self.complexity + CP_COST * searched
        squares = self.misfit + count * self.points.least_variance
        held = max(squares, count * self.points.least_dispersion)  # the likeliest within the bound
        fit = (count - 1) * (log(held) + (squares / held - 1)) + self.complexity
        return fit + CP_COST * searched * count / max(count - searched - self.freedom, 0.1 * count)

    @cached_property
    def residuals(self) -> Floats:
        fits = self.points.by_blocks(lambda rows: self.splines(rows).evaluate(self.coefficients))
        return self.points.y - np.concatenate(list(fits))

    def predict(self, points: Points) -> Floats:
        fits = points.by_blocks(
            lambda rows: values_at(self.pieces, self.coefficients, points.columns[:, rows])
        )
        return np.concatenate(list(fits))

    def jacobian(self, rows: slice = slice(None)) -> Floats:
        parts = zip(self.pieces, self.spans, self.alive, strict=True)
        live = [(piece, self.coefficients[span]) for piece, span, alive in parts if alive]
        return loading_slopes(live, self.points.columns[:, rows])

    @cached_property
    def curvature(self) -> tuple[Floats, Floats, Floats]:
        """The loadings' gradient and Hessian with the splines profiled out, and the latter's
        response to them."""
        residuals = self.residuals

        def sums(rows: slice) -> tuple[Floats, Floats, Floats]:
            jacobian = self.jacobian(rows)
            weighted = np.multiply(jacobian.T, self.points.weights[rows, None], order="C")
            projected = self.splines(rows).project(weighted)
            return residuals[rows] @ weighted, jacobian @ weighted, projected

        gradient, own, projected = _summed(self.points.by_blocks(sums))
        cross = self.basis.T @ projected
        response = self.inverse @ cross
        hessian = own - cross.T @ response
        # This holds a loading that nothing pins down.
        hessian.flat[:: len(own) + 1] += 1e-9 * own.diagonal() + 10 * self.variance
        return gradient, hessian, response

    def moved(self, step: Floats, kept: Flags | None = None) -> list[Term]:
        """Return the terms with their free loadings changed, and those not kept held at zero."""
        result, start = [], 0
        for term in self.terms:
            span = slice(start, start + int(term.free.sum()))
            directions, free, start = term.directions.copy(), term.free.copy(), span.stop
            directions[term.free] += step[span]
            if kept is not None:
                free[term.free] = kept[span]
                directions[term.free & ~free] = 0
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            if term.free.any() and not free.any() and len(free) == 2:  # a plane of two columns
                directions = np.eye(free.shape[1])[np.abs(directions).sum(axis=0).argsort()[-2:]]
            result.append(term._replace(directions=directions, free=free))
        # Terms that have come to the same columns are one, and the finest stands for them.
        ranked = sorted(result, key=lambda term: term.cutoffs[0] * bool(term.power))
        finest = {
            np.abs(term.directions).tobytes() if term.aligned else id(term): term for term in ranked
        }
        return [term for term in result if any(term is one for one in finest.values())]

    def refined(self, n_steps: int, tolerance: float, bar: float = inf) -> SumOfTerms:
        """Take Gauss-Newton steps in the directions while they gain and `bar` is in reach."""
        model = self
        for turn in range(n_steps):
            step, gain = np.zeros(0), 0.0
            if any(term.free.any() for term in model.terms):
                gradient, hessian, _ = model.curvature
                step = np.asarray(np.linalg.solve(hessian, gradient), float)
                gain = float(step @ gradient) / model.variance
                step /= max(1.0, float(np.linalg.norm(step)) / tuning.LONGEST_TURN)
            if (gain < tolerance and not model.outgrown) or (
                turn > 1 and model.score - 8 * gain > bar
            ):
                break
            trial = SumOfTerms(model.points, model.moved(step))
            if trial.score > model.score and gain > 4 * tolerance:
                trial = SumOfTerms(model.points, model.moved(0.3 * step))
            if trial.score > model.score:
                break
            model, last = trial, model.score
            if model.score > last - tolerance / 2:
                break
        return model

    @property
    def outgrown(self) -> bool:
        """Whether some term's tuning wants more splines than it has."""
        return any(
            np.prod(piece.term.sizes(self.points.n_sound)) > 1.15 * piece.size
            for piece in self.live
        )

    def thinned(self) -> SumOfTerms:
        """Return the model without its idle loadings, if that is better."""
        if not any(term.free.any() for term in self.terms):
            return self
        gradient, hessian, _ = self.curvature
        covariance = np.linalg.inv(hessian)
        old = np.concatenate([term.directions[term.free] for term in self.terms])
        new, kept = old + covariance @ gradient, np.ones(len(old), bool)
        while kept.any():
            sizes = np.where(kept, new**2 / np.where(kept, covariance.diagonal(), 1), inf)
            j = sizes.argmin()
            if sizes[j] > tuning.IDLE * self.variance:
                break
            pull = covariance[j] / covariance[j, j]
            new, covariance, kept[j] = (
                new - new[j] * pull,
                covariance - np.outer(pull, covariance[j]),
                False,
            )
        # If under a quarter of the loadings are small, the direction is not sparse: keep them.
        if np.count_nonzero(~kept) < 0.25 * len(kept):
            return self
        trial = SumOfTerms(self.points, self.moved(new - old, kept))
        return trial if trial.score < self.score + 2 * np.count_nonzero(~kept) else self


def _summed(blocks: Iterator[tuple[Floats, ...]]) -> tuple[Floats, ...]:
    """Add up the blocks' arrays, in order."""
    totals = next(blocks)
    for block in blocks:
        for total, part in zip(totals, block, strict=True):
            total += part
    return totals


def _invert(matrix: Floats) -> tuple[Floats, float]:
    """Return the inverse of a positive definite matrix, and the log of its determinant."""
    root, failed = lapack.dpotrf(matrix.T)  # the same matrix, in LAPACK's order
    if failed:
        return np.linalg.pinv(matrix, hermitian=True).astype(float), float(
            np.linalg.slogdet(matrix)[1]
        )
    log_determinant = 2 * float(np.log(root.diagonal()).sum())
    upper = lapack.dpotri(root, overwrite_c=True)[0]
    inverse = upper.T + upper
    inverse.flat[:: len(inverse) + 1] = upper.diagonal()
    return inverse, log_determinant


def loading_slopes(parts: Sequence[tuple[Piece, Floats]], columns: Floats) -> Floats:
    """Return the derivative of the fit at some points in each free loading, one to a row."""
    rows = [np.zeros((0, columns.shape[1]))]
    for piece, coefficients in parts:
        if piece.term.free.any():
            splines = piece.splines(piece.term.directions @ columns)
            for index, free in enumerate(piece.term.free):
                rows.append(columns[free] * splines.evaluate(coefficients, index))
    return np.concatenate(rows)
