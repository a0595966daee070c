# cython: cdivision=True, wraparound=False
"""One fused pass for the value, gradient and Hessian of a candidate's objective.

The table's response holds the pilot's standardised residuals r. A candidate is
theta = (gamma, tau, a), with h = log(tau q(tau r - x . gamma)) the log density of its law. Every
objective is a sum of link(h), so the pass needs only the link's value, its slope `share` and its
second derivative:

    MIXTURE  log((1 - a) exp(h) + a g(r)) - log g(r): share is the chance of being no outlier
    PLAIN    h: the likelihood
    DUEL     4 tanh((h - reference) / 4): four times T against the reference, for best responses

The outliers' density g is Cauchy's. Rows count as often as the table says, which under MIXTURE
must be once or not at all. A row's precision multiplies its whole residual.
"""

from libc.math cimport M_PI, log
from libc.string cimport memcpy

from rhofast._loops.laws cimport POISSON, Law, law_terms
from rhofast._loops.loading cimport fetch
from rhofast._loops.psi cimport psi_of_logs
from rhofast._loops.responses cimport response_terms
from rhofast._loops.table cimport (
    BLOCK, Block, Table, add_border, add_edge_moments, block_size, column, moment_size, residuals,
)
from rhofast._loops.vector cimport (
    LANES, add_scaled, clip, dot, fast_exp, fast_log, fill, greater, total,
)

cdef enum:
    MIXTURE = 0
    PLAIN = 1
    DUEL = 2

cdef enum:  # the sums that follow the moments
    VALUE = 0
    N_COUNTED = 1
    SHARES = 2
    SECONDS = 3
    N_SUMS = 4

cdef enum:
    OUTLIER_WIDTH = 20  # in pilot scales: wide enough that a heavy tail is left to the laws

cdef struct Objective:
    Table* table
    Law law
    int link
    bint cautious  # use a Hessian that is never indefinite
    bint border_only  # leave out the second moments between two design columns
    const double* theta
    const double* reference
    const double* outcomes  # y, for the law of a response


cdef inline double log_normaliser(const Objective* objective) noexcept nogil:
    return objective.law.log_mass - log(objective.theta[objective.table.n_params])


cdef inline void mix(
    const Objective* objective, const double* response, const double* precisions, Block* block,
    Py_ssize_t count,
) noexcept nogil:
    """Fill share and second for the mixture; weight gets its density over g."""
    cdef double chance = objective.theta[objective.table.n_params + 1]
    cdef double width = OUTLIER_WIDTH
    cdef double offset = log((1.0 - chance) * M_PI / width) - log_normaliser(objective)
    cdef double r, own, density, share
    cdef Py_ssize_t i
    for i in range(count):
        r = clip(response[i] * precisions[i], 1e6)  # so that a product of densities stays finite
        own = fast_exp(greater(-80.0, offset - block.loss[i])) * (width * width + r * r)
        own = own if block.loss[i] < 80.0 + offset else 0.0
        density = own + chance
        share = block.first[i] * own / density
        block.weight[i] = density if block.first[i] > 0.0 else 1.0
        block.share[i], block.second[i] = share, share * (1.0 - share)


cdef inline double sum_of_logs(const double* values, Py_ssize_t count) noexcept nogil:
    """Sum the logs of at most BLOCK values within 1e19 of 1, with one log for each lane's
    product."""
    cdef double[LANES] lanes
    cdef Py_ssize_t i, lane
    fill(lanes, 1.0, LANES)
    for i in range(count // LANES):
        for lane in range(LANES):
            lanes[lane] *= values[i * LANES + lane]
    for lane in range(count % LANES):
        lanes[lane] *= values[count - 1 - lane]
    for lane in range(LANES):
        lanes[lane] = fast_log(lanes[lane])
    return total(lanes, LANES)


cdef inline void link_terms(
    const Objective* objective, Py_ssize_t start, Py_ssize_t count, Block* block
) noexcept nogil:
    """Run a block through the law and the link. Unless mixing, weight gets the link's value.

    `first` gets the rows' counts.
    """
    cdef const Table* table = objective.table
    cdef double vote, offset = -log_normaliser(objective)
    cdef Py_ssize_t i
    fetch(objective.table, start)
    residuals(table, start, count, objective.theta, objective.theta[table.n_params], block.z)
    cdef const double* precisions = table.precisions + start if table.precisions else table.ones
    for i in range(count):
        block.z[i] = clip(block.z[i] * precisions[i], 1e50)
    if objective.law.kind < POISSON:
        law_terms(&objective.law, block, count)
    else:
        response_terms(&objective.law, objective.outcomes + start, block, count)
    memcpy(block.first, table.counts + start if table.counts else table.ones, 8 * count)
    if objective.link == MIXTURE:
        mix(objective, table.response + start, precisions, block, count)
        return
    if objective.link == PLAIN:
        for i in range(count):
            block.weight[i] = block.first[i] * (offset - block.loss[i])
            block.share[i], block.second[i] = block.first[i], 0.0
        return
    for i in range(count):
        vote = psi_of_logs(objective.reference[start + i], offset - block.loss[i], True)
        block.weight[i], block.share[i] = 4.0 * vote, 1.0 - vote * vote
        block.second[i] = -0.5 * vote * block.share[i]


cdef inline void log_densities(
    const Objective* objective, Block* block, Py_ssize_t count, double* out
) noexcept nogil:
    """Write the log densities of a block that link_terms has mixed, or left plain."""
    cdef Py_ssize_t i
    if objective.link == MIXTURE:
        for i in range(count):
            out[i] = fast_log(block.weight[i])
    else:
        for i in range(count):
            out[i] = block.weight[i]


cdef inline void differentiate(
    const Objective* objective, Py_ssize_t start, Py_ssize_t count, Block* block
) noexcept nogil:
    """Turn link_terms into the weights of the gradient (first) and minus the Hessian (weight)."""
    cdef double z
    cdef Py_ssize_t i
    if objective.cautious and objective.law.kind < POISSON:  # the other losses are convex
        for i in range(count):
            z = block.z[i]
            block.bend[i] = greater(block.bend[i], block.slope[i] * z / (z * z + 1e-200))
            block.second[i] = 0.0
    for i in range(count):
        block.first[i] = block.share[i] * block.slope[i]
        block.second[i] = block.second[i] * block.slope[i]
        block.weight[i] = block.share[i] * block.bend[i] - block.second[i] * block.slope[i]
    if objective.table.precisions:
        for i in range(count):
            z = objective.table.precisions[start + i]
            block.first[i], block.second[i] = z * block.first[i], z * block.second[i]
            block.weight[i] *= z * z


cdef inline int sweep(
    const Objective* objective, Py_ssize_t start, Py_ssize_t stop, Block* block, double* out
) except -1 nogil:
    """Write the moments of rows start to stop, then the N_SUMS sums."""
    cdef const Table* table = objective.table
    cdef double* sums = out + moment_size(table)
    cdef Py_ssize_t count
    fill(out, 0.0, moment_size(table) + N_SUMS)
    while start < stop:
        count = block_size(start, stop)
        link_terms(objective, start, count, block)
        if objective.link == MIXTURE:
            sums[VALUE] += sum_of_logs(block.weight, count)
        else:
            sums[VALUE] += total(block.weight, count)
        sums[N_COUNTED] += total(block.first, count)
        sums[SHARES] += total(block.share, count)
        sums[SECONDS] += total(block.second, count)
        differentiate(objective, start, count, block)
        if objective.border_only:
            add_border(table, start, count, block, out)
        else:
            add_edge_moments(table, start, count, table.n_params + 1, block, out)
        start += BLOCK


cdef inline void power_sums(
    const Objective* objective, Py_ssize_t start, Py_ssize_t stop, Block* block, double* sums
) noexcept nogil:
    """Write the sums of share * z^k, for k from 0 to 4, then of (1 - share)^2 where counted."""
    cdef Py_ssize_t i, k, count
    fill(sums, 0.0, 6)
    while start < stop:
        count = block_size(start, stop)
        link_terms(objective, start, count, block)
        add_scaled(block.first, -1.0, block.share, count)
        sums[5] += dot(block.first, block.first, count)
        for k in range(5):
            sums[k] += total(block.share, count)
            for i in range(count):
                block.share[i] *= block.z[i]
        start += BLOCK


cdef inline void score_sums(
    const Objective* objective, Py_ssize_t start, Py_ssize_t stop, Block* block, double* sums
) noexcept nogil:
    """Write a plain objective, and the sums of the shares, squared scores and curvatures.

    Then come the score in the first coefficient, and its variance.
    """
    cdef Py_ssize_t i, count
    cdef const double* first_column
    fill(sums, 0.0, 6)
    while start < stop:
        count = block_size(start, stop)
        link_terms(objective, start, count, block)
        sums[0] += total(block.weight, count)
        sums[1] += total(block.share, count)
        differentiate(objective, start, count, block)
        sums[2] += dot(block.first, block.first, count)
        sums[3] += total(block.weight, count)
        first_column = column(objective.table, 0, start)
        for i in range(count):
            block.first[i] *= first_column[i]
        sums[4] += total(block.first, count)
        sums[5] += dot(block.first, block.first, count)
        start += BLOCK
