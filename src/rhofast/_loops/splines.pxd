# cython: cdivision=True, wraparound=False
"""Sums of cubic B-splines in linear indices, over the cells of a 3-D grid or scattered points.

A form (f0, f1, f2, f3) maps cell (i, j, k) to f0 + f1 i + f2 j + f3 k; for an index that is its
position in knots. A term has one index, or two for a tensor product. At a cell, the nonzero basis
functions come in groups of four consecutive ones, so each update is one short vector operation.
The splines of a whole run of cells along the last axis are evaluated at once.
"""

from libc.math cimport copysign, fabs, sqrt

from rhofast._loops.vector cimport add_scaled, clip, fast_log, greater, lesser

cdef enum:
    MAX_INDICES = 40
    MAX_GROUPS = 80
    CELLS = 64
    WARP = 4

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


cdef inline void set_splines(double t, bint derived, double rate, double* out) noexcept nogil:
    """Write the four splines of a span at t, or `rate` times their derivatives."""
    cdef double s = 1.0 - t
    if derived:
        out[0], out[3] = -0.5 * rate * s * s, 0.5 * rate * t * t
        out[1], out[2] = rate * t * (1.5 * t - 2.0), rate * s * (2.0 - 1.5 * s)
    else:
        out[0], out[3] = s * s * s * (1.0 / 6.0), t * t * t * (1.0 / 6.0)
        out[1], out[2] = 2.0 / 3.0 + t * t * (0.5 * t - 1.0), 2.0 / 3.0 + s * s * (0.5 * s - 1.0)


cdef inline void load_run(
    const Model* model, Py_ssize_t i, Py_ssize_t j, Py_ssize_t k, int count, Py_ssize_t derived,
    Run* run,
) noexcept nogil:
    """Evaluate the splines of `count` cells; for the index `derived`, their derivatives."""
    cdef Py_ssize_t index
    cdef int cell, knot
    cdef double first, step, last, t
    for index in range(model.n_indices):
        first, step = form_at(model.forms[index], i, j, k), model.forms[index][3]
        last = model.sizes[index] - 3.0 - 1e-11
        for cell in range(count):
            t = lesser(greater(first + step * cell, 0.0), last)
            knot = <int>t
            run.knots[index][cell] = knot
            set_splines(t - knot, index == derived, 1.0, run.splines[index][cell])


cdef inline void load_points(
    const Model* model, const double* warps, const double* u, Py_ssize_t stride, int count,
    Py_ssize_t derived, Run* run,
) noexcept nogil:
    """As load_run, for scattered values u of each index.

    A warp is (centre, 1 / unit, origin, knots per unit), and puts u at
    asinh((u - centre) / unit) - origin. Past its knots a spline stays level.
    """
    cdef double[CELLS] places, rates
    cdef double centre, inverse, origin, density, last, v, root
    cdef Py_ssize_t index
    cdef int cell, knot
    for index in range(model.n_indices):
        centre, inverse, origin, density = warps[0], warps[1], warps[2], warps[3]
        last = model.sizes[index] - 3.0 - 1e-11
        for cell in range(count):
            v = clip((u[cell] - centre) * inverse, 1e100)
            root = sqrt(1.0 + v * v)
            v = (copysign(fast_log(fabs(v) + root), v) - origin) * density
            places[cell] = lesser(greater(v, 0.0), last)
            rates[cell] = density * inverse / root if places[cell] == v else 0.0
        for cell in range(count):
            knot = <int>places[cell]
            run.knots[index][cell] = knot
            v = places[cell] - knot
            set_splines(v, index == derived, rates[cell], run.splines[index][cell])
        warps, u = warps + WARP, u + stride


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


cdef inline double quadratic_row(
    const Model* model, const Row* row, const double* matrix
) noexcept nogil:
    cdef Py_ssize_t group, b
    cdef double result = 0.0
    for group in range(model.n_groups):
        for b in range(4):
            result += row.values[group][b] * dot_row(
                row, model.n_groups, matrix + (row.starts[group] + b) * model.n_coefficients
            )
    return result


cdef inline void add_square(
    const Model* model, const Row* row, double weight, double* gram
) noexcept nogil:
    cdef Py_ssize_t group, b
    for group in range(model.n_groups):
        for b in range(4):
            add_row(
                row, group, model.n_groups, weight * row.values[group][b],
                gram + (row.starts[group] + b) * model.n_coefficients,
            )


cdef inline void exchange(
    const Model* model, const Row* row, double* wide, double* table, Py_ssize_t width,
    bint gather,
) noexcept nogil:
    """Add basis' table to `wide` if gathering, or else the outer product basis wide' to `table`."""
    cdef Py_ssize_t group, b
    cdef double* line
    for group in range(model.n_groups):
        for b in range(4):
            line = table + (row.starts[group] + b) * width
            if gather:
                add_scaled(wide, row.values[group][b], line, width)
            else:
                add_scaled(line, row.values[group][b], wide, width)


cdef inline void add_run(
    const Model* model, const Run* run, int count, const double* values, Py_ssize_t n_arrays,
    Py_ssize_t stride, double* sums, double* gram,
) noexcept nogil:
    """Add each array's products with the basis to `sums`, and the basis's own to `gram`.

    Cells where the first array is NaN are left out. `gram` may be NULL; its lower triangle is
    only partly filled.
    """
    cdef Row row
    cdef Py_ssize_t array, size = model.n_coefficients
    cdef int cell
    for cell in range(count):
        if values[cell] != values[cell]:
            continue
        load_row(model, run, cell, &row)
        for array in range(n_arrays):
            add_row(&row, 0, model.n_groups, values[array * stride + cell], sums + array * size)
        if gram:
            add_square(model, &row, 1.0, gram)


cdef inline void evaluate_run(
    const Model* model, const Run* run, int count, const double* coefficients, bint quadratic,
    double* out,
) noexcept nogil:
    """Write basis . coefficients, or the quadratic form of a matrix of them."""
    cdef Row row
    cdef int cell
    for cell in range(count):
        load_row(model, run, cell, &row)
        if quadratic:
            out[cell] = quadratic_row(model, &row, coefficients)
        else:
            out[cell] = dot_row(&row, model.n_groups, coefficients)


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
