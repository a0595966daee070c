# cython: cdivision=True, wraparound=False
"""Error laws: the loss -log q(z) up to a constant, with its first two derivatives."""

from libc.math cimport cosh, fabs, log, sinh, sqrt

from rhofast._loops.table cimport Block
from rhofast._loops.vector cimport clip, fast_exp, fast_log, fill, greater, total

cdef enum:
    POWER = 0  # (z^2 + smoothing^2)^(shape / 2)
    STUDENT = 1  # (shape + 1) / 2 * log(1 + z^2 / shape)
    LOG_GAMMA = 2  # with the long tail on the side of the sign of shape
    # Laws of a response, whose rows each bring a size m, a count k and a level c:
    LOG_LINEAR = 3  # m exp(-shape z) + k shape z - c, where shape is 1 or -1
    LOGISTIC = 4  # m log(1 + exp(-z)) + k z - c
    NODES = 32

cdef struct Law:
    int kind
    double shape, smoothing
    double log_mass  # log of the integral of exp(-loss)
    bint truncated  # whether enough lies outside the window to renormalise

cdef struct Normaliser:
    # Log of the integral of exp(-loss(precision * r)) dr, and its derivatives in the precision.
    double value, slope, bend


cdef inline void law_terms(const Law* law, Block* block, Py_ssize_t count) noexcept nogil:
    """Fill loss, slope and bend from z."""
    cdef double shape = law.shape, soft = law.smoothing * law.smoothing + 1e-200
    cdef double z, square, power, inverse, side = 1.0 if shape > 0.0 else -1.0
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
    elif shape == 1.0:
        for i in range(count):
            block.loss[i] = sqrt(block.z[i] * block.z[i] + soft)
            inverse = 1.0 / block.loss[i]
            block.slope[i] = block.z[i] * inverse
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


cdef inline void response_terms(
    const Law* law, const double* sizes, Py_ssize_t stride, Block* block, Py_ssize_t count
) noexcept nogil:
    """As law_terms, for the laws of a response. The counts and levels follow the sizes."""
    cdef const double* counts = sizes + stride
    cdef const double* levels = counts + stride
    cdef double z, power, inverse, side = law.shape
    cdef Py_ssize_t i
    if law.kind == LOG_LINEAR:
        for i in range(count):
            z = side * block.z[i]
            block.bend[i] = sizes[i] * fast_exp(clip(-z, 200.0))
            block.loss[i] = block.bend[i] + counts[i] * z - levels[i]
            block.slope[i] = side * (counts[i] - block.bend[i])
        return
    for i in range(count):
        block.bend[i] = fast_exp(-clip(fabs(block.z[i]), 600.0))
    for i in range(count):
        z, power = block.z[i], block.bend[i]
        inverse = 1.0 / (1.0 + power)
        block.loss[i] = sizes[i] * (greater(-z, 0.0) + (
            power * (1.0 - 0.5 * power) if power < 1e-6 else fast_log(1.0 + power)
        )) + counts[i] * z - levels[i]
        block.slope[i] = counts[i] - sizes[i] * inverse * (power if z > 0.0 else 1.0)
        block.bend[i] = sizes[i] * power * inverse * inverse


cdef struct Quadrature:
    double[NODES] nodes, weights


cdef inline void make_quadrature(Quadrature* rule, double half_width) noexcept nogil:
    """Build a midpoint rule for even functions on the window, with nodes crowded at its centre."""
    cdef double step = 6.0 / NODES, unit = half_width / sinh(6.0)
    cdef Py_ssize_t i
    for i in range(NODES):
        rule.nodes[i] = unit * sinh((i + 0.5) * step)
        rule.weights[i] = 2.0 * step * unit * cosh((i + 0.5) * step)


cdef inline Normaliser normalise(
    const Law* law, double precision, const Quadrature* rule, Block* block
) noexcept nogil:
    cdef Normaliser result
    cdef double mass, pull
    cdef Py_ssize_t i
    if not law.truncated:
        result.value = law.log_mass - log(precision)
        result.slope, result.bend = -1.0 / precision, 1.0 / (precision * precision)
        return result
    for i in range(NODES):
        block.z[i] = precision * rule.nodes[i]
    law_terms(law, block, NODES)
    for i in range(NODES):
        mass = rule.weights[i] * fast_exp(-clip(block.loss[i], 600.0))
        pull = block.slope[i] * rule.nodes[i]
        block.weight[i], block.first[i] = mass, mass * pull
        block.second[i] = mass * (pull * pull - block.bend[i] * rule.nodes[i] * rule.nodes[i])
    mass = total(block.weight, NODES)
    result.value, result.slope = log(mass), -total(block.first, NODES) / mass
    result.bend = total(block.second, NODES) / mass - result.slope * result.slope
    return result
