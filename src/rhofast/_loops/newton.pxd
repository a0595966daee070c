# cython: cdivision=True, wraparound=False
"""Turn the sums of a pass into a Newton step for theta = (gamma, tau, a).

The mixture's objective adds log(a) / 2, which keeps the outlier share off zero, and takes off
n_spent log(tau), the usual correction of the scale for fitted coefficients. The step in a is
relative: a becomes a (1 + step).
"""

from libc.math cimport INFINITY, fabs, log
from libc.string cimport memcpy

from rhofast._loops.laws cimport POWER, STUDENT, Law
from rhofast._loops.likelihood cimport DUEL, MIXTURE, N_COUNTED, SECONDS, SHARES, VALUE, Objective
from rhofast._loops.table cimport LINEAR, factor, moment_size, moment_stride, solve
from rhofast._loops.vector cimport dot, fill, greater, lesser

cdef enum:
    MAX_PASSES = 100
    WIDE = 40  # coefficients, from which a pass for the whole Hessian costs several others
    HEADWAY = 2  # the factor by which the gain must fall at each step, for a Hessian to be kept

cdef struct Limits:
    double n_spent, min_precision, max_precision, max_chance


cdef inline double objective_value(
    const Objective* objective, const Limits* limits, const double* moments
) noexcept nogil:
    cdef const double* tail = objective.theta + objective.table.n_params
    cdef double value = moments[moment_size(objective.table) + VALUE]
    value -= limits.n_spent * log(tail[0])
    return value + 0.5 * log(tail[1]) if objective.link == MIXTURE else value


cdef inline void freeze(
    double* hessian, Py_ssize_t stride, Py_ssize_t size, double* gradient, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(size):
        hessian[j * stride + k] = hessian[k * stride + j] = 0.0
    hessian[j * stride + j], gradient[j] = 1.0, 0.0


cdef inline bint is_even(const Objective* objective) noexcept nogil:
    """Return whether the curvature is spread over many rows, whatever their X.

    Least squares is left out, since its own Hessian gives the exact answer in one step.
    """
    cdef const Law* law = &objective.law
    if objective.table.precisions or not (law.kind == STUDENT or law.kind == POWER):
        return False
    if law.kind == STUDENT or 1.0 <= law.shape < 2.0:
        return True
    return law.shape == 2.0 and objective.link == MIXTURE


cdef inline void share_curvature(
    const Objective* objective, double* moments, double* kept, const double* typical
) noexcept nogil:
    """Keep the second moments of the design, or fill in those that a pass left out: from a
    `typical` row's if that is given, or else from those kept."""
    cdef Py_ssize_t size = objective.table.n_params, stride = moment_stride(objective.table), j, k
    cdef double curvature = moments[LINEAR * stride] if typical else 1.0
    cdef const double* known = typical if typical else <const double*>kept
    cdef double* own
    for j in range(size):
        own = moments + (LINEAR + j) * stride
        if objective.border_only:
            for k in range(j, size):
                own[k] = curvature * known[j * size + k]
        else:
            memcpy(kept + j * size, own, 8 * size)


cdef inline void assemble(
    const Objective* objective, const Limits* limits, double* moments, double* gradient
) noexcept nogil:
    """Write the gradient, and complete the second moments to minus the Hessian, in place."""
    cdef Py_ssize_t tau = objective.table.n_params, a = tau + 1, j
    cdef Py_ssize_t stride = moment_stride(objective.table)
    cdef const double* sums = moments + moment_size(objective.table)
    cdef const double* second = moments + stride
    cdef double* hessian = moments + LINEAR * stride
    cdef double precision = objective.theta[tau], chance = objective.theta[a]
    cdef double slope = -1.0 / precision, bend = slope * slope  # of the log normaliser
    cdef double seconds = 0.0 if objective.cautious else sums[SECONDS]
    cdef double odds = 1.0 / (1.0 - chance), pull
    for j in range(tau):
        gradient[j] = moments[j]
        hessian[j * stride + tau] = slope * second[j] - hessian[j * stride + tau]
        hessian[j * stride + a] = odds * second[j]
    gradient[tau] = -moments[tau] - slope * sums[SHARES] - limits.n_spent / precision
    hessian[tau * stride + tau] += bend * sums[SHARES] - slope * (
        2.0 * second[tau] + slope * seconds
    )
    if not objective.cautious:
        hessian[tau * stride + tau] -= limits.n_spent / (precision * precision)
    hessian[tau * stride + a] = -odds * (second[tau] + slope * seconds)
    pull = sums[N_COUNTED] - odds * sums[SHARES]
    gradient[a] = pull + 0.5
    # Using -pull for the barrier's 1/2 lands on the optimum when the data term is linear in a.
    hessian[a * stride + a] = greater(0.5, -pull) + sums[N_COUNTED] + odds * (
        odds * (sums[SHARES] - sums[SECONDS]) - 2.0 * sums[SHARES]
    )
    if objective.link != MIXTURE or (chance >= limits.max_chance and gradient[a] > 0.0):
        freeze(hessian, stride, a + 1, gradient, a)
    if precision >= limits.max_precision if gradient[tau] > 0.0 else (
        precision <= limits.min_precision
    ):
        freeze(hessian, stride, a + 1, gradient, tau)


cdef inline double newton_step(
    const Objective* objective, double* moments, const double* gradient, double* step,
    double* pivots,
) except? -9 nogil:
    """Solve an assembled system. Return the predicted gain, or -1 if it is indefinite."""
    cdef Py_ssize_t size = objective.table.n_params + 2, stride = moment_stride(objective.table)
    cdef Py_ssize_t j
    cdef double* hessian = moments + LINEAR * stride
    # A faint ridge holds still a coefficient whose rows all lie on a flat stretch of the loss.
    cdef double ridge = 1e-6 * lesser(1.0, greater(hessian[0], 0.0))
    for j in range(size - 2):
        hessian[j * stride + j] += ridge
    if not factor(hessian, size, stride, 1e-13, pivots) > -1e-9 and not objective.cautious:
        return -1.0
    for j in range(size):
        step[j] = gradient[j]
    solve(hessian, size, stride, pivots, step)
    cdef double gain = 0.5 * dot(step, gradient, size)
    if gain < INFINITY:
        return greater(gain, 0.0)
    fill(step, 0.0, size)
    return 0.0


cdef inline double shorten(double length, double gain, double change) noexcept nogil:
    """Return the top of the parabola through a step that lost ground, within safe bounds."""
    cdef double rise = 2.0 * gain * length
    return length * lesser(0.5, greater(0.5 * rise / (rise - change), 0.1))


cdef inline bint is_safe(
    const Objective* objective, const double* origin, const double* step
) noexcept nogil:
    """Return whether a step of small gain can be taken unchecked.

    On a flat loss such a step can be long, and a duel has cliffs where far rows change their vote.
    """
    cdef Py_ssize_t tau = objective.table.n_params
    if objective.cautious or objective.link == DUEL:
        return False
    return dot(step, step, tau) < 0.1 and fabs(step[tau]) < 0.1 * origin[tau]


cdef inline void move(
    const double* origin, const double* step, double length, Py_ssize_t tau,
    const Limits* limits, double* theta,
) noexcept nogil:
    """Write origin + length * step, kept within the limits."""
    cdef Py_ssize_t j
    for j in range(tau):
        theta[j] = origin[j] + length * step[j]
    theta[tau] = lesser(origin[tau] + length * step[tau], limits.max_precision)
    theta[tau] = greater(theta[tau], greater(0.1 * origin[tau], limits.min_precision))
    theta[tau + 1] = origin[tau + 1] * greater(1.0 + length * step[tau + 1], 0.01)
    theta[tau + 1] = lesser(greater(theta[tau + 1], 1e-9), limits.max_chance)
