# cython: cdivision=True, wraparound=False
"""Laws of a response for a block of rows: the loss, and its derivatives in the predictor."""

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, expm1, fabs, log, pow, sqrt

from rhofast._loops.laws cimport (
    BINOMIAL, BINOMIAL_CLOGLOG, BINOMIAL_LOG, BINOMIAL_PROBIT, GAMMA, POISSON, POWER_IDENTITY,
    TWEEDIE, Law,
)
from rhofast._loops.table cimport Block
from rhofast._loops.vector cimport clip, fast_exp, fast_log, greater, lesser

cdef struct Terms:
    double loss, slope, bend  # the slope is in z, which is minus the predictor


cdef inline double log_one_plus(double x) noexcept nogil:
    return x * (1.0 - 0.5 * x) if x < 1e-6 else fast_log(1.0 + x)


cdef inline Terms power_identity(double power, double y, double mean) noexcept nogil:
    cdef double precision = pow(mean, -power), loss
    if power == 1.0:
        return Terms(mean - y * log(mean), (y - mean) * precision, y * precision / mean)
    if power == 2.0:
        loss = y / mean + log(mean)
    else:
        loss = mean * precision * (mean / (2.0 - power) + y / (power - 1.0))
    # This loss is not convex, so the bend is its expectation: Fisher's scoring.
    return Terms(loss, (y - mean) * precision, precision)


cdef inline Terms binomial_linked(int kind, double y, double eta) noexcept nogil:
    cdef double hit = eta, miss = 1.0 - eta, rise = 1.0, turn = 0.0  # turn is (log rise)'
    if kind == BINOMIAL_PROBIT:
        miss = 0.5 * erfc(fabs(eta) * M_SQRT1_2)
        hit, miss = (1.0 - miss, miss) if eta > 0.0 else (miss, 1.0 - miss)
        rise, turn = fast_exp(-0.5 * eta * eta) / sqrt(2.0 * M_PI), -eta
    elif kind == BINOMIAL_CLOGLOG:
        rise = exp(eta)
        hit, miss, turn = -expm1(-rise), exp(-rise), 1.0 - rise
        rise *= miss
    elif kind == BINOMIAL_LOG:
        hit, miss, turn = exp(eta), -expm1(eta), 1.0
        rise = hit
    cdef double up = rise / hit, down = rise / miss
    return Terms(
        -y * fast_log(hit) - (1.0 - y) * fast_log(miss),
        y * up - (1.0 - y) * down,
        greater(y * up * (up - turn) + (1.0 - y) * down * (down + turn), 0.0),
    )


cdef inline void linked_terms(
    const Law* law, const double* y, Block* block, Py_ssize_t count
) noexcept nogil:
    """Where the mean would leave its range or underflow, the loss goes on as a parabola."""
    cdef double low = 1e-9, high = 1.0 - 1e-9, eta, excess
    cdef Terms at
    cdef Py_ssize_t i
    if law.kind == POWER_IDENTITY:
        high = 1e50
    elif law.kind == BINOMIAL_PROBIT:
        low, high = -30.0, 30.0
    elif law.kind == BINOMIAL_CLOGLOG:
        low, high = -200.0, 6.0
    elif law.kind == BINOMIAL_LOG:
        low, high = -200.0, -1e-9
    for i in range(count):
        eta = lesser(greater(-block.z[i], low), high)
        excess = block.z[i] + eta
        if law.kind == POWER_IDENTITY:
            at = power_identity(law.shape, y[i], eta)
        else:
            at = binomial_linked(law.kind, y[i], eta)
        block.loss[i] = at.loss + excess * (at.slope + 0.5 * excess * at.bend)
        block.slope[i], block.bend[i] = at.slope + excess * at.bend, at.bend


cdef inline void tweedie_terms(
    double power, const double* y, Block* block, Py_ssize_t count
) noexcept nogil:
    cdef double above = power - 1.0, below = 2.0 - power, seen, expected
    cdef double over_above = 1.0 / above, over_below = 1.0 / below
    cdef Py_ssize_t i
    for i in range(count):
        seen = y[i] * fast_exp(clip(above * block.z[i], 200.0))
        expected = fast_exp(clip(-below * block.z[i], 200.0))
        block.loss[i] = seen * over_above + expected * over_below
        block.slope[i] = seen - expected
        block.bend[i] = above * seen + below * expected


cdef inline void response_terms(
    const Law* law, const double* y, Block* block, Py_ssize_t count
) noexcept nogil:
    """As law_terms, for the laws of a response."""
    cdef double z, power, inverse
    cdef Py_ssize_t i
    if law.kind == POISSON:
        for i in range(count):
            block.bend[i] = fast_exp(clip(-block.z[i], 200.0))
            block.loss[i] = block.bend[i] + y[i] * block.z[i]
            block.slope[i] = y[i] - block.bend[i]
        return
    if law.kind == GAMMA:
        for i in range(count):
            block.bend[i] = y[i] * fast_exp(clip(block.z[i], 200.0))
            block.loss[i] = block.bend[i] - block.z[i]
            block.slope[i] = block.bend[i] - 1.0
        return
    if law.kind == TWEEDIE:
        tweedie_terms(law.shape, y, block, count)
        return
    if law.kind != BINOMIAL:
        linked_terms(law, y, block, count)
        return
    for i in range(count):
        block.bend[i] = fast_exp(-clip(fabs(block.z[i]), 600.0))
    for i in range(count):
        z, power = block.z[i], block.bend[i]
        inverse = 1.0 / (1.0 + power)
        block.loss[i] = greater(-z, 0.0) + log_one_plus(power) + y[i] * z
        block.slope[i] = y[i] - inverse * (power if z > 0.0 else 1.0)
        block.bend[i] = power * inverse * inverse
