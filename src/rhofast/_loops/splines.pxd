# cython: cdivision=True, boundscheck=False, wraparound=False
"""Sums of cubic B-splines in linear indices, over the cells of a 3-D grid.

A form (f0, f1, f2, f3) maps cell (i, j, k) to f0 + f1 i + f2 j + f3 k; for an index that is its
position in knots. A term has one index, or two for a tensor product. At a cell, the nonzero basis
functions come in groups of four consecutive ones, so each update is one short vector operation.
The splines of a whole run of cells along the last axis are evaluated at once.
"""

from rhofast._loops.vector cimport greater, lesser

cdef enum:
    MAX_INDICES = 6
    MAX_GROUPS = 12
    CELLS = 64

cdef struct Model:
    Py_ssize_t n_terms, n_indices, n_groups, n_coefficients
    Py_ssize_t[MAX_INDICES] widths  # each term's number of indices
    Py_ssize_t[MAX_INDICES] sizes  # each index's number of splines
    double[MAX_INDICES][4] forms

cdef struct Run:
    int[MAX_INDICES][CELLS] knots
    double[MAX_INDICES][CELLS][4] splines

cdef struct Row:
    Py_ssize_t[MAX_GROUPS] starts
    double[MAX_GROUPS][4] values


cdef inline double form_at(
    const double* form, Py_ssize_t i, Py_ssize_t j, Py_ssize_t k
) noexcept nogil:
    return form[0] + form[1] * i + form[2] * j + form[3] * k


cdef inline void load_run(
    const Model* model, Py_ssize_t i, Py_ssize_t j, Py_ssize_t k, int count, Py_ssize_t derived,
    Run* run,
) noexcept nogil:
    """Evaluate the splines of `count` cells; for the index `derived`, their derivatives."""
    cdef Py_ssize_t index
    cdef int cell, knot
    cdef double first, step, last, t, s
    for index in range(model.n_indices):
        first, step = form_at(model.forms[index], i, j, k), model.forms[index][3]
        last = model.sizes[index] - 3.0 - 1e-11
        for cell in range(count):
            t = lesser(greater(first + step * cell, 0.0), last)
            knot = <int>t
            t -= knot
            s = 1.0 - t
            run.knots[index][cell] = knot
            if index == derived:
                run.splines[index][cell][0] = -0.5 * s * s
                run.splines[index][cell][1] = t * (1.5 * t - 2.0)
                run.splines[index][cell][2] = s * (2.0 - 1.5 * s)
                run.splines[index][cell][3] = 0.5 * t * t
            else:
                run.splines[index][cell][0] = s * s * s * (1.0 / 6.0)
                run.splines[index][cell][1] = 2.0 / 3.0 + t * t * (0.5 * t - 1.0)
                run.splines[index][cell][2] = 2.0 / 3.0 + s * s * (0.5 * s - 1.0)
                run.splines[index][cell][3] = t * t * t * (1.0 / 6.0)


cdef inline void load_row(const Model* model, const Run* run, int cell, Row* row) noexcept nogil:
    cdef Py_ssize_t term, a, b, index = 0, group = 0, offset = 0, inner
    for term in range(model.n_terms):
        if model.widths[term] == 1:
            row.starts[group] = offset + run.knots[index][cell]
            for b in range(4):
                row.values[group][b] = run.splines[index][cell][b]
            offset, group, index = offset + model.sizes[index], group + 1, index + 1
            continue
        inner = model.sizes[index + 1]
        for a in range(4):
            row.starts[group + a] = (
                offset + (run.knots[index][cell] + a) * inner + run.knots[index + 1][cell]
            )
            for b in range(4):
                row.values[group + a][b] = (
                    run.splines[index][cell][a] * run.splines[index + 1][cell][b]
                )
        offset, group, index = offset + model.sizes[index] * inner, group + 4, index + 2


cdef inline void add_row(
    const Row* row, Py_ssize_t first, Py_ssize_t last, double factor, double* out
) noexcept nogil:
    cdef double[4] sums
    cdef Py_ssize_t group, b
    for group in range(first, last):
        for b in range(4):
            sums[b] = out[row.starts[group] + b] + factor * row.values[group][b]
        for b in range(4):
            out[row.starts[group] + b] = sums[b]


cdef inline double dot_row(const Row* row, Py_ssize_t n_groups, const double* a) noexcept nogil:
    cdef double[4] sums
    cdef Py_ssize_t group, b
    for b in range(4):
        sums[b] = 0.0
    for group in range(n_groups):
        for b in range(4):
            sums[b] += row.values[group][b] * a[row.starts[group] + b]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline void add_run(
    const Model* model, const Run* run, int count, const double* values, Py_ssize_t n_arrays,
    Py_ssize_t stride, double* sums, double* gram,
) noexcept nogil:
    """Add each array's products with the basis to `sums`, and the basis's own to `gram`.

    Cells where the first array is NaN are left out. `gram` may be NULL; its lower triangle is
    only partly filled.
    """
    cdef Row row
    cdef Py_ssize_t array, group, b, size = model.n_coefficients
    cdef int cell
    for cell in range(count):
        if values[cell] != values[cell]:
            continue
        load_row(model, run, cell, &row)
        for array in range(n_arrays):
            add_row(&row, 0, model.n_groups, values[array * stride + cell], sums + array * size)
        for group in range(model.n_groups if gram else 0):
            for b in range(4):
                add_row(
                    &row, group, model.n_groups, row.values[group][b],
                    gram + (row.starts[group] + b) * size,
                )


cdef inline void evaluate_run(
    const Model* model, const Run* run, int count, const double* coefficients, bint quadratic,
    double* out,
) noexcept nogil:
    """Write basis . coefficients, or the quadratic form of a matrix of them."""
    cdef Row row
    cdef Py_ssize_t group, b
    cdef int cell
    cdef double result
    for cell in range(count):
        load_row(model, run, cell, &row)
        if not quadratic:
            out[cell] = dot_row(&row, model.n_groups, coefficients)
            continue
        result = 0.0
        for group in range(model.n_groups):
            for b in range(4):
                result += row.values[group][b] * dot_row(
                    &row, model.n_groups,
                    coefficients + (row.starts[group] + b) * model.n_coefficients,
                )
        out[cell] = result


cdef inline void add_to_bins(
    const double* form, Py_ssize_t i, Py_ssize_t j, Py_ssize_t count, const double* values,
    Py_ssize_t depth, int n_bins, double* out,
) noexcept nogil:
    """Add a line of cells, of `depth` values each, to the bins that a form puts them in."""
    cdef double first = form_at(form, i, j, 0)
    cdef Py_ssize_t k, array
    cdef double* target
    for k in range(count):
        target = out + depth * min(max(<int>(first + form[3] * k), 0), n_bins - 1)
        for array in range(depth):
            target[array] += values[k * depth + array]
