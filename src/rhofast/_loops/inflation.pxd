# cython: cdivision=True, wraparound=False
"""The likelihood of counts with excess zeros, and its derivatives, for a block of rows.

Derivatives are in three predictors: 0 is the log of the counts' mean, 1 the log odds of an excess
zero, and 2 the log of the dispersion. A bend is minus a second derivative.
"""

from libc.math cimport fabs, log

from rhofast._loops.responses cimport log_one_plus
from rhofast._loops.table cimport BLOCK
from rhofast._loops.vector cimport clip, fast_exp, fast_log

cdef enum:  # the rows of a block's terms. The last four are for overdispersed counts alone.
    VALUE, DENSITY, SHARE, MEAN, SCORE_0, SCORE_1, BEND_00, BEND_01, BEND_11
    SCORE_2, BEND_02, BEND_12, BEND_22, N_TERMS

cdef struct Inflated:
    double[BLOCK] y, weight, eta, odds
    double[BLOCK] excess  # of the counts' predictor over a typical one, which padding holds back
    double[3][BLOCK] gammas  # log Γ(y + size) - log Γ(size), and its two derivatives in size
    double[N_TERMS][BLOCK] terms


cdef inline void count_terms(Inflated* at, double dispersion, Py_ssize_t count) noexcept nogil:
    """Write the counts' own mean and log density, less log y!, with its derivatives."""
    cdef double y, mean, logs, damping, score, spare, cross
    cdef Py_ssize_t i
    for i in range(count):
        at.terms[MEAN][i] = fast_exp(at.eta[i])
    if not dispersion:
        for i in range(count):
            y, mean = at.y[i], at.terms[MEAN][i]
            at.terms[DENSITY][i] = y * at.eta[i] - mean
            at.terms[SCORE_0][i], at.terms[BEND_00][i] = y - mean, mean
        return
    cdef double size = 1.0 / dispersion, log_size = log(size)
    for i in range(count):
        y, mean = at.y[i], at.terms[MEAN][i]
        logs, damping = log_one_plus(dispersion * mean), 1.0 / (1.0 + dispersion * mean)
        score, spare = (y - mean) * damping, size * (logs - at.gammas[1][i])
        cross = score * (1.0 - damping)
        at.terms[DENSITY][i] = at.gammas[0][i] + y * (at.eta[i] - log_size) - (y + size) * logs
        at.terms[SCORE_0][i], at.terms[SCORE_2][i] = score, spare + score
        at.terms[BEND_00][i] = mean * (1.0 + dispersion * y) * damping * damping
        at.terms[BEND_02][i] = cross
        at.terms[BEND_22][i] = spare - size * size * at.gammas[2][i] - mean * damping + cross


cdef inline void mix_zeros(
    Inflated* at, bint dispersed, double padding, Py_ssize_t count
) noexcept nogil:
    """Turn the counts' terms into the mixture's, and weigh them.

    Not knowing where a zero came from takes information away: that is the `doubt`. The padding is
    a fraction of a success and of a failure, in both linear predictors.
    """
    cdef double[BLOCK] growths, normalisers
    cdef double own, either, chance, share, counted, doubt, score, other, small, high
    cdef Py_ssize_t i
    for i in range(count):
        growths[i] = fast_exp(at.odds[i])
        normalisers[i] = fast_log(1.0 + growths[i])
    for i in range(count):
        own = fast_exp(clip(at.terms[DENSITY][i], 600.0))
        either, share = fast_log(growths[i] + own), own / (growths[i] + own)
        at.terms[SHARE][i] = share if at.y[i] == 0.0 else 1.0
        own = at.terms[DENSITY][i]
        at.terms[DENSITY][i] = (either if at.y[i] == 0.0 else own) - normalisers[i]
    for i in range(count if dispersed else 0):
        counted = at.weight[i] * at.terms[SHARE][i]
        score, other = at.terms[SCORE_0][i], at.terms[SCORE_2][i]
        doubt = counted * (1.0 - at.terms[SHARE][i])
        at.terms[SCORE_2][i], at.terms[BEND_12][i] = counted * other, doubt * other
        at.terms[BEND_02][i] = counted * at.terms[BEND_02][i] - doubt * score * other
        at.terms[BEND_22][i] = counted * at.terms[BEND_22][i] - doubt * other * other
    for i in range(count):
        share, score = at.terms[SHARE][i], at.terms[SCORE_0][i]
        chance, counted = growths[i] / (1.0 + growths[i]), at.weight[i] * share
        doubt = counted * (1.0 - share)
        small = fast_exp(-fabs(at.excess[i]))
        high = (1.0 if at.excess[i] > 0.0 else small) / (1.0 + small)
        at.terms[SCORE_0][i] = counted * score + padding * (1.0 - 2.0 * high)
        at.terms[SCORE_1][i] = (
            at.weight[i] * (1.0 - share - chance) + padding * (1.0 - 2.0 * chance)
        )
        at.terms[BEND_00][i] = (
            counted * at.terms[BEND_00][i] - doubt * score * score
            + 2.0 * padding * high * (1.0 - high)
        )
        at.terms[BEND_01][i] = doubt * score
        at.terms[BEND_11][i] = (at.weight[i] + 2.0 * padding) * chance * (1.0 - chance) - doubt
        at.terms[VALUE][i] = at.weight[i] * at.terms[DENSITY][i] + padding * (
            at.odds[i] - fabs(at.excess[i]) - 2.0 * (normalisers[i] + fast_log(1.0 + small))
        )
