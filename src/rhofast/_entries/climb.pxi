# Damped Newton ascent of a regression's objective. `_loops/newton.pxd` has the steps' algebra.


cdef tuple newton_climb(
    Rows rows, tuple law, int link, double[::1] theta, tuple limits, double tolerance, double bar,
    const double[::1] reference, total,
):
    """Do the work of `Rows.climb`.

    A pass that is `border_only` skips the second moments of the design, its costly part. While
    `keeping`, those come from an earlier pass or from the table's `typical` moments.
    """
    cdef Pass sweeper = Pass(rows)
    cdef likelihood.Objective* objective = &sweeper.objective
    objective[0] = rows.objective(law, link, theta)
    objective.reference = optional("reference", reference, rows.n_rows)
    require(
        link != likelihood.DUEL or reference is not None, "reference must be given for a DUEL"
    )
    cdef newton.Limits bounds = newton.Limits(limits[0], limits[1], limits[2], limits[3])
    cdef Py_ssize_t tau = rows.n_params, stride = moment_stride(&rows.table)
    cdef bint keeping = tau >= newton.WIDE and link != likelihood.DUEL
    cdef const double* typical = NULL
    if keeping and rows.typical is not None and newton.is_even(objective):
        typical = optional("typical moments", rows.typical.reshape(-1), tau * tau)
        objective.border_only = True
    cdef double* origin
    _memory = new_vector(sweeper.size + 4 * stride + 8 + keeping * tau * tau, &origin)
    fill(origin, 0.0, 4 * stride)
    cdef double* moments = aligned(origin + 4 * stride)
    cdef double* step = origin + stride
    cdef double* gradient = step + stride
    cdef double value, best = -INFINITY, gain = 0.0, length = 0.0, last_gain
    cdef bint headway
    cdef int _
    memcpy(origin, &theta[0], 8 * (tau + 2))
    for _ in range(newton.MAX_PASSES):
        newton.move(origin, step, length, tau, &bounds, &theta[0])
        if total is None:
            sweeper.run(moments)
        else:
            flags = objective.cautious, objective.border_only
            sums = total(methodcaller("sums", law, link, np.array(theta), *flags))
            memcpy(moments, optional("sums", sums, sweeper.size), 8 * sweeper.size)
        value = newton.objective_value(objective, &bounds, moments)
        if not value >= best - 1e-13 * fabs(best):  # the step lost ground, so shorten it
            keeping, objective.border_only = keeping and typical != NULL, False
            length = newton.shorten(length, gain, value - best)
            if not length * gain > 0.01 * tolerance:
                break
            continue
        best = value
        memcpy(origin, &theta[0], 8 * (tau + 2))
        last_gain = gain if objective.border_only and length else INFINITY
        typical = typical if objective.border_only else NULL
        if keeping:
            newton.share_curvature(objective, moments, moments + sweeper.size, typical)
        newton.assemble(objective, &bounds, moments, gradient)
        with nogil:
            gain = newton.newton_step(objective, moments, gradient, step, gradient + stride)
        if gain < 0.0:  # the Hessian is indefinite, so pass again for a safer one
            objective.cautious, length = not objective.border_only, 0.0
            keeping = keeping and (typical != NULL or not objective.border_only)
            objective.border_only = False
            continue
        length = lesser(1.0, 4.0 * length) if length else 1.0
        if best + 4.0 * gain + 10.0 < bar:
            break
        if gain < tolerance and newton.is_safe(objective, origin, step):
            newton.move(origin, step, 1.0, tau, &bounds, &theta[0])
            return best + gain, gain
        if gain < 0.03 * tolerance:
            break
        headway = newton.HEADWAY * gain < last_gain
        objective.border_only = keeping and headway and not objective.cautious
        keeping = keeping and (headway or typical != NULL)
        objective.cautious = False
    memcpy(&theta[0], origin, 8 * (tau + 2))
    return best, greater(gain, 0.0)
