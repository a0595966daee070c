# cython: cdivision=True, wraparound=False
"""Laws of a response for a block of rows: the loss, and its derivatives in the predictor."""

from libc.math cimport fabs

from rhofast._loops.laws cimport GAMMA, POISSON, Law
from rhofast._loops.table cimport Block
from rhofast._loops.vector cimport clip, fast_exp, fast_log, greater


cdef inline double log_one_plus(double x) noexcept nogil:
    return x * (1.0 - 0.5 * x) if x < 1e-6 else fast_log(1.0 + x)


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
    for i in range(count):
        block.bend[i] = fast_exp(-clip(fabs(block.z[i]), 600.0))
    for i in range(count):
        z, power = block.z[i], block.bend[i]
        inverse = 1.0 / (1.0 + power)
        block.loss[i] = greater(-z, 0.0) + log_one_plus(power) + y[i] * z
        block.slope[i] = y[i] - inverse * (power if z > 0.0 else 1.0)
        block.bend[i] = power * inverse * inverse
