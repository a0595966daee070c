# cython: cdivision=True, wraparound=False
"""A regression's rows in the layout that the loops want, and their weighted moments.

Each column is contiguous and padded with zeros to whole vectors; the response counts as the last.
A pass takes BLOCK rows at a time through a chain of short vector loops, so that the table is read
once and everything else stays in the first-level cache.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs
from libc.string cimport memcpy

from rhofast._loops.vector cimport (
    WIDTH, Register, add_scaled, add_scaled_vectors, dot, fill, register_width, sum_lanes, total,
    zero_register,
)

cdef enum:
    BLOCK = 256
    SPARE = 4  # the response, and what a tile can write past it
    LINEAR = 2  # rows of first moments, which come before the second moments
    STRIP = 8  # registers of rows whose leverages are found together

cdef struct Source:
    # The caller's X, and what turns it into stored columns.
    const char* values
    Py_ssize_t row_step, column_step, width
    bint single
    const double* centres
    const double* spreads
    const double* root_weights  # NULL for equal weights
    Py_ssize_t skip  # 1 if they are stored as a first column, for the intercept
    double* checksums  # one for each block, NaN until it is first read

cdef struct Table:
    double* data
    const double* response
    const double* counts  # how many times each row counts; NULL for once
    const double* precisions  # what each row's residual is multiplied by; NULL for 1
    const double* ones  # BLOCK ones: an intercept is not stored
    Py_ssize_t stride, n_rows
    Py_ssize_t n_params  # design columns, the intercept included
    Py_ssize_t n_implicit  # 1 with an unstored intercept, else 0
    # A streamed table holds only the block that starts at row `origin`: see loading.fetch.
    const Source* source
    Py_ssize_t origin
    bint stale  # whether a block has changed since it was first read

cdef struct Block:
    double[BLOCK] z, loss, slope, bend, share
    double[BLOCK] weight, first, second  # what add_moments sums
    double[3][BLOCK] left

cdef struct BlockSpace:
    Block block
    char[64] slack  # for aligned()


cdef inline int breathe(Py_ssize_t turn, Py_ssize_t work) except -1 nogil:
    """Let Ctrl-C through about 20 times a second, given a loop's multiplications per turn."""
    if (turn + 1) * work >> 29 != turn * work >> 29:
        with gil:
            PyErr_CheckSignals()


cdef inline const double* column(const Table* table, Py_ssize_t j, Py_ssize_t start) noexcept nogil:
    if j < table.n_implicit:
        return table.ones
    if j == table.n_params:
        return table.response + start
    return table.data + (j - table.n_implicit) * table.stride + (start - table.origin)


cdef inline Py_ssize_t block_size(Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return min(<Py_ssize_t>BLOCK, stop - start)


cdef inline Py_ssize_t moment_stride(const Table* table) noexcept nogil:
    return (table.n_params + SPARE + 7) // 8 * 8


cdef inline Py_ssize_t moment_size(const Table* table) noexcept nogil:
    return (LINEAR + moment_stride(table)) * moment_stride(table)


cdef inline void residuals(
    const Table* table, Py_ssize_t start, Py_ssize_t count, const double* coefficients,
    double precision, double* out,
) noexcept nogil:
    """Write precision * y - x . coefficients."""
    cdef const double* a = column(table, table.n_params, start)
    cdef const double* b
    cdef const double* c
    cdef const double* d
    cdef double shift = coefficients[0] if table.n_implicit else 0.0
    cdef double ca, cb, cc, cd
    cdef Py_ssize_t i, j = table.n_implicit
    for i in range(count):
        out[i] = precision * a[i] - shift
    while j + 4 <= table.n_params:
        a, b = column(table, j, start), column(table, j + 1, start)
        c, d = column(table, j + 2, start), column(table, j + 3, start)
        ca, cb = coefficients[j], coefficients[j + 1]
        cc, cd = coefficients[j + 2], coefficients[j + 3]
        for i in range(count):
            out[i] = out[i] - ca * a[i] - cb * b[i] - cc * c[i] - cd * d[i]
        j += 4
    while j < table.n_params:
        add_scaled(out, -coefficients[j], column(table, j, start), count)
        j += 1


cdef inline void add_products(
    const Table* table, Py_ssize_t start, Py_ssize_t count, Py_ssize_t n_columns,
    const double* values, double* out,
) noexcept nogil:
    """Add the product of a block's values with each of the first n_columns columns."""
    cdef Py_ssize_t j
    for j in range(n_columns):
        out[j] += dot(values, column(table, j, start), count)


cdef inline void add_tile(
    const double** left, const double** right, Py_ssize_t count, double* out, Py_ssize_t stride
) noexcept nogil:
    """Add the products of 3 by 4 columns: the largest tile that 16 registers hold."""
    cdef Register[3][4] sums
    cdef Py_ssize_t i, j, k
    for j in range(3):
        for k in range(4):
            sums[j][k] = zero_register()
    for i in range(count // register_width()):
        for k in range(4):
            for j in range(3):
                sums[j][k] += (<const Register*>left[j])[i] * (<const Register*>right[k])[i]
    for j in range(3):
        for k in range(4):
            out[j * stride + k] += sum_lanes(sums[j][k])


cdef inline int add_tiles(
    const Table* table, Py_ssize_t start, Py_ssize_t count, Py_ssize_t n_columns,
    Py_ssize_t n_products, Block* block, double* out,
) except -1 nogil:
    """As add_moments, but with only the first n_products rows of the second moments."""
    cdef const double* left[3]
    cdef const double* right[4]
    cdef const double* source
    cdef Py_ssize_t stride = moment_stride(table), padded = (count + 7) // 8 * 8
    cdef Py_ssize_t i, j, k, row = -LINEAR
    for i in range(count, padded):
        block.weight[i] = block.first[i] = block.second[i] = 0.0
    breathe(start // BLOCK, BLOCK * (n_columns * n_columns + 100))
    left[0], left[1] = &block.first[0], &block.second[0]
    while row < n_products:
        for j in range(max(0, -row), 3):
            source = column(table, min(row + j, n_columns - 1), start)
            for i in range(padded):
                block.left[j][i] = block.weight[i] * source[i]
            left[j] = block.left[j]
        k = max(row, 0)
        while k < n_columns:
            for j in range(4):
                right[j] = column(table, min(k + j, n_columns - 1), start)
            add_tile(left, right, padded, out + (row + LINEAR) * stride + k, stride)
            k += 4
        row += 3


cdef inline int add_moments(
    const Table* table, Py_ssize_t start, Py_ssize_t count, Py_ssize_t n_columns, Block* block,
    double* out,
) except -1 nogil:
    """Add the sums of first * u, second * u and (upper triangle) weight * u u' over a block.

    u is a row's first n_columns entries.
    """
    add_tiles(table, start, count, n_columns, n_columns, block, out)


cdef inline int add_border(
    const Table* table, Py_ssize_t start, Py_ssize_t count, Block* block, double* out
) except -1 nogil:
    """As add_moments with the response, but of the second moments only the response's column.

    The sum of the weights takes the place of the first.
    """
    cdef const double* response = table.response + start
    cdef const double* left[3]
    cdef const double* right[4]
    cdef double[3][4] sums
    cdef Py_ssize_t stride = moment_stride(table), padded = (count + 7) // 8 * 8
    cdef Py_ssize_t last = table.n_params, i, j, k = 0
    for i in range(count, padded):
        block.weight[i] = block.first[i] = block.second[i] = 0.0
    out[LINEAR * stride] += total(block.weight, count)
    for i in range(count):
        block.weight[i] *= response[i]
    left[0], left[1], left[2] = &block.first[0], &block.second[0], &block.weight[0]
    breathe(start // BLOCK, BLOCK * (10 * last + 100))
    while k <= last:
        for j in range(4):
            right[j] = column(table, min(k + j, last), start)
        fill(&sums[0][0], 0.0, 12)
        add_tile(left, right, padded, &sums[0][0], 4)
        for j in range(min(4, last + 1 - k)):
            out[k + j] += sums[0][j]
            out[stride + k + j] += sums[1][j]
            out[(LINEAR + k + j) * stride + last] += sums[2][j]
        k += 4


cdef inline int add_edge_moments(
    const Table* table, Py_ssize_t start, Py_ssize_t count, Py_ssize_t n_columns, Block* block,
    double* out,
) except -1 nogil:
    """As add_moments, skipping weights under 1e-6: nearly all, under a law with a sharp edge."""
    cdef Py_ssize_t stride = moment_stride(table), i, j, n_active = 0
    cdef double* row = block.left[0]
    for i in range(count):
        n_active += fabs(block.weight[i]) > 1e-6
    if 12 * n_active > count or not 8 < n_columns <= BLOCK:
        return add_moments(table, start, count, n_columns, block, out)
    add_tiles(table, start, count, n_columns, 1, block, out)
    for i in range(count):
        if fabs(block.weight[i]) > 1e-6:
            for j in range(n_columns):
                row[j] = column(table, j, start)[i]
            for j in range(1, n_columns):
                add_scaled_vectors(
                    out + (LINEAR + j) * stride, block.weight[i] * row[j], row, j, n_columns
                )


cdef inline double factor(
    double* matrix, Py_ssize_t size, Py_ssize_t stride, double tolerance, double* inverse_pivots
) except? -9 nogil:
    """Reduce the upper triangle of a symmetric matrix to U, where matrix = U' diag(U)^-1 U.

    A column whose pivot is under `tolerance` times its diagonal entry is left out, and gets an
    inverse pivot of zero; LAPACK's Cholesky would stop there. Return the least such ratio.
    """
    cdef Py_ssize_t j, k
    cdef double ratio, least = 1.0
    cdef double* row
    for j in range(size):
        inverse_pivots[j] = fabs(matrix[j * stride + j]) + 1e-100
    for j in range(size):
        breathe(j, 2 * size * size)
        row = matrix + j * stride
        ratio = row[j] / inverse_pivots[j]
        least = least if ratio >= least else ratio
        if not ratio > tolerance:
            inverse_pivots[j] = 0.0
            continue
        inverse_pivots[j] = 1.0 / row[j]
        for k in range(j + 1, size):
            add_scaled_vectors(matrix + k * stride, -row[k] * inverse_pivots[j], row, k, size)
    return least


cdef inline void solve(
    const double* upper, Py_ssize_t size, Py_ssize_t stride, const double* inverse_pivots,
    double* vector,
) noexcept nogil:
    """Solve in place with the output of factor(). Columns that it left out get zero."""
    cdef Py_ssize_t j
    cdef double value
    for j in range(size):
        vector[j] *= inverse_pivots[j]
        add_scaled(vector + j + 1, -vector[j], upper + j * stride + j + 1, size - j - 1)
    for j in range(size - 1, -1, -1):
        value = dot(upper + j * stride + j + 1, vector + j + 1, size - j - 1)
        vector[j] -= value * inverse_pivots[j]


cdef inline Py_ssize_t strip_size(const Table* table) noexcept nogil:
    """Return the room that block_leverages needs, with what aligning it takes."""
    return table.n_params * STRIP * WIDTH + 8


cdef inline void block_leverages(
    const Table* table, Py_ssize_t start, Py_ssize_t count, const double* upper,
    const double* inverse_pivots, double* strip, double* out,
) noexcept nogil:
    """Write x' G^-1 x for each row of a block, given the output of factor() for G.

    Each column is replaced by its residual on the earlier ones, for a strip of rows at a time.
    """
    cdef Py_ssize_t stride = moment_stride(table), length = STRIP * register_width()
    cdef Py_ssize_t i, j, k, taken, done = 0
    cdef Register* scaled = <Register*>strip  # the residuals, over their pivots
    cdef Register[STRIP] rest, sums
    while done < count:
        taken = min(length, count - done)
        for i in range(STRIP):
            sums[i] = zero_register()
        for j in range(table.n_params):
            memcpy(strip + j * length, column(table, j, start) + done, 8 * taken)
            fill(strip + j * length + taken, 0.0, length - taken)
        for j in range(table.n_params):
            for i in range(STRIP):
                rest[i] = scaled[j * STRIP + i]
            for k in range(j):
                for i in range(STRIP):
                    rest[i] -= upper[k * stride + j] * scaled[k * STRIP + i]
            for i in range(STRIP):
                scaled[j * STRIP + i] = inverse_pivots[j] * rest[i]
                sums[i] += rest[i] * scaled[j * STRIP + i]
        memcpy(out + done, sums, 8 * taken)
        done += length


cdef inline void squared_norms(
    const Table* table, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """Write each row's mean square over the stored design columns."""
    cdef Py_ssize_t i, j
    cdef const double* source
    cdef double share = 1.0 / max(table.n_params - table.n_implicit, 1)
    fill(out, 0.0, count)
    for j in range(table.n_implicit, table.n_params):
        source = column(table, j, start)
        for i in range(count):
            out[i] += share * source[i] * source[i]
