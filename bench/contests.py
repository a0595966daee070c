"""How often do the papers' rules pick what a likelihood would have picked, on real tables?"""

from unittest import mock

import command
import numpy as np
from real_tables import tables

import rhofast
from rhofast._engine import ladder
from rhofast._estimators import multi_index
from rhofast._smoothers.scattered.growth import label

LIKELIHOOD_PER_T = 4  # between close candidates, T is a quarter of the log-likelihood ratio


def laws(options):
    """In `regress`, Υ against the log-likelihood of the same densities and penalties."""
    statistics, criterion = ladder.statistics, ladder.criterion
    likelihoods, agreed = [], []

    def noting_likelihoods(log_densities, count, n_rows, votes, workers):
        logs = log_densities(slice(0, n_rows))
        likelihoods[:] = logs.sum(axis=1) if votes is None else logs @ votes
        return statistics(log_densities, count, n_rows, votes, workers)

    def noting_winners(statistic, penalties):
        upsilons = criterion(statistic, penalties)
        agreed.append(upsilons.argmin() == np.argmax(likelihoods - LIKELIHOOD_PER_T * penalties))
        return upsilons

    with mock.patch.multiple(ladder, statistics=noting_likelihoods, criterion=noting_winners):
        for X, y in tables("median", options.every):
            rhofast.regress(X, y)
    print(f"Υ picks the law of greatest penalised likelihood in {sum(agreed)} of {len(agreed)}")


def structures(options):
    """In `multi_index`, the oracle rule against the evidence."""
    choose, alone, agreed = multi_index.choose, [], []

    def noting_winner(models, p):
        best, chosen = label(min(models, key=lambda one: one.score)), choose(models, p)
        alone.append(len(models) == 1)
        agreed.append(label(chosen) == best)
        return chosen

    with mock.patch.object(multi_index, "choose", noting_winner):
        for X, y in tables("mean", options.every):
            rhofast.multi_index(X, y)
    print(f"The rule is offered one structure only in {sum(alone)} of {len(alone)},", end=" ")
    print(f"and keeps that of the best evidence in {sum(agreed)}")


if __name__ == "__main__":
    command.run(__doc__, (laws, structures), every={"type": int, "default": 1})
