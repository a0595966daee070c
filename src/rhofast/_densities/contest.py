"""Let the fits of several families compete by the penalised criterion, on common nodes."""

from collections.abc import Sequence
from math import log

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.nodes import Nodes
from rhofast._densities.sample import Sample
from rhofast._densities.search import FamilySolution, Setting, needs_whole
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net


def price(sample: Sample) -> float:
    """Return the log-likelihood that a parameter costs: Schwarz's, but no less than Akaike's."""
    return max(0.5 * log(sample.total), 1.0)


def split_density(solution: FamilySolution, nodes: Nodes) -> tuple[Floats, Floats, float]:
    """Return the log densities of the family and of its outliers, weighted, and their cost."""
    setting = Setting(solution.setting.family, nodes, solution.parameters)
    own = setting.objective().log_density(solution.parameters)
    background, number, cost = setting.top_up(own)
    weight = log(max(1 - number / nodes.total, 0.5))
    outliers = np.full(len(own), -np.inf) if background is None else background + weight
    return own + weight, outliers, cost


def upsilons(
    solutions: Sequence[FamilySolution], sizes: Sequence[int], sample: Sample, robust: bool
) -> Floats:
    """Return each one's Υ. A size is a number of free parameters."""
    foci = [
        min(int(sample.x.searchsorted(end[0])), len(sample.x) - 1)
        for one in solutions
        for end in one.setting.ends
    ]
    whole = any(needs_whole(one.setting.family) for one in solutions)
    nodes = Nodes(sample, None if whole else foci)
    terms, penalties = [], []
    for solution, size in zip(solutions, sizes, strict=True):
        own, outliers, cost = split_density(solution, nodes)
        if not robust:
            plain = Setting(solution.setting.family, nodes, solution.parameters).objective()
            own, outliers, cost = plain.log_density(solution.parameters), outliers - np.inf, 0.0
        terms.append(np.logaddexp(own, outliers))
        penalties.append((cost + size * price(sample)) / 4)
    return criterion(Net(np.array(terms), weights=nodes.weights).matrix(), np.array(penalties))
