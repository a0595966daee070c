# cython: cdivision=True, wraparound=False
"""Laws for a block of rows: the loss -log q up to a constant, and its first two derivatives."""

from libc.math cimport sqrt

from rhofast._loops.table cimport Block
from rhofast._loops.vector cimport clip, fast_exp, fast_log, fill

cdef enum:
    # Laws of an error z:
    POWER = 0  # (z^2 + smoothing^2)^(shape / 2)
    STUDENT = 1  # (shape + 1) / 2 * log(1 + z^2 / shape)
    LOG_GAMMA = 2  # with the long tail on the side of the sign of shape
    TILTED = 3  # (z^2 + smoothing^2)^(1 / 2) + shape * z, for the quantile (1 + shape) / 2
    # Laws of a response y, whose linear predictor is -z:
    POISSON = 4
    BINOMIAL = 5  # y is the share of successes
    GAMMA = 6
    TWEEDIE = 7  # the variance is the mean to the power shape, strictly between 1 and 2
    # The laws above have the log or the logit link. These have the others:
    POWER_IDENTITY = 8  # shape is the variance's power, from 1 to 2
    BINOMIAL_PROBIT = 9
    BINOMIAL_CLOGLOG = 10
    BINOMIAL_LOG = 11
    BINOMIAL_IDENTITY = 12

cdef struct Law:
    int kind
    double shape, smoothing
    double log_mass  # log of the integral of exp(-loss)


cdef inline void law_terms(const Law* law, Block* block, Py_ssize_t count) noexcept nogil:
    """Fill loss, slope and bend from z."""
    cdef double shape = law.shape, soft = law.smoothing * law.smoothing + 1e-200
    cdef double z, size, tilt, square, power, inverse, side = 1.0 if shape > 0.0 else -1.0
    cdef Py_ssize_t i
    if law.kind == STUDENT:
        power = 1.0 / shape
        for i in range(count):
            z = block.z[i]
            inverse = 1.0 / (shape + z * z)
            block.loss[i] = 0.5 * (shape + 1.0) * fast_log(1.0 + z * z * power)
            block.slope[i] = (shape + 1.0) * z * inverse
            block.bend[i] = (shape + 1.0) * (shape - z * z) * inverse * inverse
    elif law.kind == LOG_GAMMA:
        inverse = side / shape
        for i in range(count):
            power = fast_exp(clip(-shape * block.z[i], 100.0))
            block.loss[i] = side * block.z[i] + (power - 1.0) * inverse
            # Past the clip the loss must still rise, or a far row would lie on a plateau.
            block.loss[i] += 1e43 * (-side * block.z[i] if -shape * block.z[i] > 100.0 else 0.0)
            block.slope[i] = side * (1.0 - power)
            block.bend[i] = side * shape * power
    elif shape == 2.0:
        for i in range(count):
            block.loss[i] = block.z[i] * block.z[i]
            block.slope[i] = 2.0 * block.z[i]
        fill(block.bend, 2.0, count)
    elif shape == 1.0 or law.kind == TILTED:
        tilt = shape if law.kind == TILTED else 0.0
        for i in range(count):
            z = block.z[i]
            size = sqrt(z * z + soft)
            inverse = 1.0 / size
            block.loss[i] = size + tilt * z
            block.slope[i] = z * inverse + tilt
            block.bend[i] = soft * inverse * inverse * inverse
    else:
        # Two loops, since one chain through both log and exp is too long to overlap.
        for i in range(count):
            block.loss[i] = (0.5 * shape - 1.0) * fast_log(block.z[i] * block.z[i] + soft)
        for i in range(count):
            z = block.z[i]
            square = z * z + soft
            power = fast_exp(clip(block.loss[i], 100.0))
            block.loss[i] = power * square
            block.slope[i] = shape * power * z
            block.bend[i] = shape * power * (1.0 + (shape - 2.0) * (z * z / square))
