# The pilot's search for an S-estimate. A fit is a row of coefficients, and then its scale.

cdef enum:
    MOST_SUBSETS = 120
    N_ABSOLUTE = 2  # least-absolute starts: one discounts leverage mildly, and one sharply

cdef double PILOT_FLOOR = 2e-15  # in units of the spread of y
cdef double STILL = 0.02  # scales: a step this short ends a descent


@cython.final
cdef class Reweighting:
    """Room for reweighted descents on a table, or on a smaller one with the same columns."""

    cdef pilot.Pilot state
    cdef BlockSpace space
    cdef object memory
    cdef double* trust
    cdef Py_ssize_t size
    cdef double still

    def __cinit__(self, Rows rows not None, bint lazy):
        require(
            rows.n_rows > rows.n_params and not rows.streamed,
            "rows must be stored, and outnumber the coefficients",
        )
        cdef Py_ssize_t length = padded_length(rows.n_rows), stride = moment_stride(&rows.table)
        cdef Py_ssize_t room = moment_size(&rows.table) + 2 * stride + 4 * length + 8
        self.memory = new_vector(room, &self.trust)
        self.size, self.trust = rows.n_params, aligned(self.trust)
        self.state = pilot.Pilot(
            &rows.table, <Block*>aligned(&self.space), self.trust + 4 * length,
            self.trust + length, self.trust, PILOT_FLOOR, lazy, INFINITY, self.trust + 2 * length,
            self.trust + 3 * length,
        )
        # Lazy steps are short, and need not settle far below the estimate's own error.
        self.still = greater(STILL, 0.15 * lazy * sqrt(<double>self.size / rows.n_rows))

    cdef void trust_by(self, const double* remoteness) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.state.table.n_rows):
            self.trust[i] = 1.0 / (1.0 + remoteness[i])

    cdef int improve(
        self, double* fits, Py_ssize_t count, int n_steps, double still
    ) except -1 nogil:
        """Take bisquare steps from each fit. An unknown scale, 0, starts from the fit before."""
        cdef double scale = 1.0
        cdef Py_ssize_t _
        for _ in range(count):
            scale = pilot.refine(&self.state, fits, fits[self.size] or scale, False, n_steps, still)
            fits[self.size] = scale
            fits += self.size + 1
        return 0

    cdef int start_absolute(
        self, double* fit, const double* remoteness, bint sharp, int n_steps
    ) except -1 nogil:
        """Write a least-absolute fit that discounts rows of high leverage. `trust` is changed."""
        cdef Py_ssize_t i, n_rows = self.state.table.n_rows
        memcpy(self.trust, remoteness, 8 * n_rows)
        cdef double relative, middle = ranks.select_rank(self.trust, n_rows, n_rows // 2) + 1e-12
        for i in range(n_rows):
            relative = middle / greater(remoteness[i], middle)
            if sharp:
                self.trust[i] = 1e-3 * relative if relative < 1.0 else 1.0
            else:
                self.trust[i] = lesser(4.0 * relative, 1.0)
        fill(fit, 0.0, self.size)
        self.state.factored_at = INFINITY
        n_steps *= 1 + self.state.lazy
        fit[self.size] = pilot.refine(&self.state, fit, 1.0, True, n_steps, self.still / 2)
        return 0

    cdef Py_ssize_t start_elemental(self, double* fits, Py_ssize_t[::1] pool) except -1 nogil:
        """Write the best few of many exact fits through random rows, and return their number.

        Half are drawn from the central rows, which come first in the pool, and half from all.
        """
        cdef Py_ssize_t size = self.size, n_rows = pool.shape[0], i
        # Enough that one is clean with chance 0.999 when 45% of the rows are not. No affordable
        # number does that for wide designs, where the least-absolute starts take over.
        cdef double clean = exp(min(size, 20) * log(0.55))
        cdef Py_ssize_t count = 1 + <Py_ssize_t>(log(1e-3) / log1p(-clean))
        count = min(max(count, 16), <Py_ssize_t>MOST_SUBSETS, max(8, 10 * MOST_SUBSETS // size))
        cdef Py_ssize_t central = max((n_rows + size + 1) // 2, min(n_rows, 3 * size))
        cdef uint64_t seed = 1
        for i in range(count):
            seed = 2 if i == count // 2 else seed
            pilot.elemental_fit(
                self.state.table, &pool[0], central if i < count // 2 else n_rows,
                <Py_ssize_t*>self.state.change, &seed, self.state.moments, fits + i * (size + 1),
            )
            fits[i * (size + 1) + size] = 0.0
        if size > 6 or count > 32:  # a step costs far more than a scale, and more so if wide
            self.improve(fits, count, 0, 0.0)
            count = pilot.rank_fits(fits, size, count, 8 if size > 6 else 24)
        self.improve(fits, count, 1, 0.0)
        return pilot.rank_fits(fits, size, count, 3)


def absolute_fit(Rows rows not None, const double[::1] remoteness, int n_steps, bint lazy):
    """Return a rough least-absolute fit that discounts rows of high leverage."""
    require(remoteness.shape[0] == rows.n_rows, "remoteness must have a value for each row")
    cdef Reweighting descent = Reweighting(rows, lazy)
    result = np.empty(rows.n_params + 1)
    cdef double* fit = first_of(result)
    with nogil:
        descent.start_absolute(fit, &remoteness[0], False, n_steps)
    return result


def s_search(Rows sample not None, Rows few not None, remoteness, bint sparse, bint lazy):
    """Return the bisquare S-estimate of a sample. Its starts compete on a `few` of the rows.

    `remoteness` is that of the few. If `lazy`, steps share a factorisation, and no random subset
    is tried.
    """
    cdef Py_ssize_t size = sample.n_params, count = 0, k
    require(
        few.n_params == size and size < few.n_rows <= sample.n_rows and not few.streamed,
        "few must be stored, with sample's columns, more rows than those, and no more than sample",
    )
    cdef Reweighting descent = Reweighting(sample, lazy)
    cdef const double* remote = optional("remoteness", remoteness, few.n_rows)
    require(remote != NULL, "remoteness must be given")
    own = sample.remoteness() if few.n_rows < sample.n_rows else remoteness
    cdef const double* all_remote = first_of(own)
    cdef Py_ssize_t[::1] pool = remoteness.argsort(kind="stable")
    cdef double* fits
    memory = new_vector((MOST_SUBSETS + 2 * N_ABSOLUTE) * (size + 1), &fits)
    with nogil:
        descent.state.table = &few.table
        descent.trust_by(remote)
        if lazy:
            # A start with no slopes gives a remote y a large residual, whatever its X is.
            fill(fits, 0.0, size + 1)
            count = 1
        else:
            count = descent.start_elemental(fits, pool)
        descent.improve(fits, count, 8 if lazy else 4, descent.still)
        for k in range(N_ABSOLUTE):  # the mild one last, since lazy steps keep its factorisation
            descent.start_absolute(fits + count * (size + 1), remote, k == 0, 3)
            descent.trust_by(remote)
            descent.improve(fits + count * (size + 1), 1, 4, descent.still)
            count += 1
        count = pilot.keep_distinct(fits, size, count)
        descent.state.table = &sample.table
        for k in range(N_ABSOLUTE * sparse):  # random subsets seldom get every level right
            descent.start_absolute(fits + count * (size + 1), all_remote, k == 1, 20)
            count += 1
        descent.trust_by(all_remote)
        if count > 1:
            descent.improve(fits, count, 4, descent.still)
            pilot.rank_fits(fits, size, count, 1)
        descent.improve(fits, 1, 30, descent.still)
    return memory[:size + 1].copy()


def refine_fit(
    Rows rows not None, double[::1] fit, const double[::1] remoteness, bint absolute, int n_steps,
    double tolerance, bint lazy=False,
):
    """Move a fit, in place, towards an S-estimate or the least-absolute fit."""
    require(fit.shape[0] == rows.n_params + 1, "fit must be the coefficients and then a scale")
    require(remoteness.shape[0] == rows.n_rows, "remoteness must have a value for each row")
    cdef Reweighting descent = Reweighting(rows, lazy)
    with nogil:
        descent.trust_by(&remoteness[0])
        fit[descent.size] = pilot.refine(
            &descent.state, &fit[0], fit[descent.size] or 1.0, absolute, n_steps, tolerance
        )


def shrunk_scatter(Rows rows not None, const double[::1] remoteness):
    """Return the upper triangle of the stored columns' scatter, with far rows shrunk to a common
    length."""
    require(remoteness.shape[0] == rows.n_rows, "remoteness must have a value for each row")
    require(not rows.streamed, "rows must be stored")
    cdef Py_ssize_t size = rows.n_params, stride = moment_stride(&rows.table), i, j, count
    cdef Py_ssize_t start = 0
    memory = np.zeros((LINEAR + stride, stride))
    cdef double[:, ::1] moments = memory
    cdef BlockSpace space
    cdef Block* block = <Block*>aligned(&space)
    with nogil:
        fill(block.second, 0.0, BLOCK)
        while start < rows.n_rows:
            count = block_size(start, rows.n_rows)
            for i in range(count):
                block.weight[i] = FAR / greater(remoteness[start + i], FAR)
                block.first[i] = sqrt(block.weight[i] / rows.n_rows)
            add_moments(&rows.table, start, count, size, block, &moments[0, 0])
            start += BLOCK
        for j in range(size):
            add_scaled(&moments[LINEAR + j, j], -moments[0, j], &moments[0, j], size - j)
    return memory[LINEAR + rows.n_implicit:LINEAR + size, rows.n_implicit:size]


def outlyingness(const double[:, ::1] scores, Py_ssize_t n_probes):
    """Return each column's mean square over the rows of `scores`, in units of the row's MAD.

    Medians come from at most `n_probes` columns.
    """
    cdef Py_ssize_t length = scores.shape[1], count = min(length, n_probes), i, j
    require(count > 0, "scores must have a column, and n_probes must be positive")
    result = np.zeros(length)
    cdef double[::1] out = result, probes = np.empty(count)
    cdef const Py_ssize_t[::1] picked = spread_rows(count, length)
    cdef double middle, inverse
    with nogil:
        for j in range(scores.shape[0]):
            for i in range(count):
                probes[i] = scores[j, picked[i]]
            middle = ranks.select_rank(&probes[0], count, count // 2)
            for i in range(count):
                probes[i] = (probes[i] - middle) * (probes[i] - middle)
            inverse = 1.0 / (ranks.select_rank(&probes[0], count, count // 2) + 1e-6)
            inverse /= scores.shape[0]
            for i in range(length):
                out[i] += (scores[j, i] - middle) * (scores[j, i] - middle) * inverse
    return result
