"""A fitted model apart from its data: its values, its components and their variance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._engine.inference import covariance_root
from rhofast._smoothers.scattered.forest import Forest
from rhofast._smoothers.scattered.model import SumOfTerms, loading_slopes, splines_at, values_at
from rhofast._smoothers.scattered.terms import Piece
from rhofast._threads import ordered_map, spans

_BLOCK = 8192


class FittedSurface(NamedTuple):
    """In standardised units. The variance at a point is |basis root + slopes turn_root|²."""

    pieces: list[Piece]
    coefficients: list[Floats]
    alive: list[bool]
    root: Floats
    response: Floats  # of the spline coefficients to the loadings
    turn_root: Floats
    share: float = 1.0  # of the terms, in a blend with forests
    forests: tuple[Forest, ...] = ()

    @classmethod
    def of(cls, model: SumOfTerms) -> FittedSurface:
        response, turn_root = np.zeros((len(model.gram), 0)), np.zeros((0, 0))
        if any(term.free.any() for term in model.terms):
            _, hessian, modal = model.curvature
            response, turn_root = model.basis @ modal, covariance_root(np.linalg.inv(hessian))
        return cls(
            [piece.detached() for piece in model.pieces],
            [model.coefficients[span] for span in model.spans],
            list(model.alive), model.basis @ covariance_root(model.inverse), response, turn_root,
        )  # fmt: skip

    @property
    def live(self) -> list[tuple[Piece, Floats]]:
        parts = zip(self.pieces, self.coefficients, self.alive, strict=True)
        return [(piece, coefficients) for piece, coefficients, alive in parts if alive]

    def smooth_values(self, columns: Floats) -> Floats:
        """Return the sum of the terms, as they were fitted without the forests."""
        return values_at(self.pieces, np.concatenate(self.coefficients), columns)

    def values(self, columns: Floats, workers: int = 1) -> Floats:
        def block(span: slice) -> Floats:
            own = np.ascontiguousarray(columns[:, span])  # which stays in the cache for every tree
            smooth = self.share * self.smooth_values(own)
            return sum((forest.values(own) for forest in self.forests), smooth)

        return np.concatenate(list(ordered_map(block, spans(columns.shape[1], _BLOCK), workers)))

    def factors(self, columns: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield blocks of points, with the fit's response there to independent unit errors."""
        table, size = np.hstack([self.root, self.response @ self.turn_root]), self.root.shape[1]
        for span in spans(columns.shape[1], _BLOCK):
            parts = splines_at(self.pieces, columns[:, span]).expand(table)
            parts[:, size:] -= loading_slopes(self.live, columns[:, span]).T @ self.turn_root
            yield span, parts

    def variances(self, columns: Floats, workers: int = 1) -> Floats:
        """Return the variance of the fit at some points, over that of the noise."""
        covariance, table = self.root @ self.root.T, self.response @ self.turn_root

        def block(span: slice) -> Floats:
            splines = splines_at(self.pieces, columns[:, span])
            result = np.maximum(splines.quadratic(covariance), 0)
            if table.size:
                slopes = loading_slopes(self.live, columns[:, span])
                turns = splines.expand(table) - slopes.T @ self.turn_root
                result += np.vecdot(turns, turns)
            return result

        return np.concatenate(list(ordered_map(block, spans(columns.shape[1], _BLOCK), workers)))
