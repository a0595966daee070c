# cython: cdivision=True, wraparound=False
"""Cosine transforms and shrinkage of many windows at once, in single precision.

A `Pack` holds the same cell of PACK different windows, so every step is a whole number of vector
operations whatever the windows' size. Each step fills a local pack before it stores: the compiler
then need not fear that its arguments overlap.
"""

cdef enum:
    PACK = 16
    LONGEST = 512  # side of a window

ctypedef struct Pack:
    float[PACK] lane


cdef inline void store(Pack* out, const float* values) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(PACK):
        out.lane[lane] = values[lane]


cdef inline void butterfly(const Pack* a, const Pack* b, Pack* plus, Pack* minus) noexcept nogil:
    cdef float[PACK] sums, differences
    cdef Py_ssize_t lane
    for lane in range(PACK):
        sums[lane] = a.lane[lane] + b.lane[lane]
        differences[lane] = a.lane[lane] - b.lane[lane]
    store(plus, sums)
    store(minus, differences)


cdef inline void combine(
    const Pack* packs, Py_ssize_t step, const float* factors, Py_ssize_t factor_step,
    Py_ssize_t count, Pack* out,
) noexcept nogil:
    """Write a linear combination of `count` packs."""
    cdef float[PACK] sums
    cdef Py_ssize_t i, lane
    for lane in range(PACK):
        sums[lane] = factors[0] * packs.lane[lane]
    for i in range(1, count):
        for lane in range(PACK):
            sums[lane] += factors[i * factor_step] * packs[i * step].lane[lane]
    store(out, sums)


cdef inline void add_product(Pack* out, float factor, const Pack* a, const Pack* b) noexcept nogil:
    cdef float[PACK] sums
    cdef Py_ssize_t lane
    for lane in range(PACK):
        sums[lane] = out.lane[lane] + factor * a.lane[lane] * b.lane[lane]
    store(out, sums)


cdef inline void forward(
    const Pack* cells, Pack* out, Py_ssize_t step, const float* matrix, Py_ssize_t size
) noexcept nogil:
    """Transform `size` packs that lie `step` apart. `out` may be `cells`.

    Odd cosines see only the differences of mirrored cells, and even ones only their sums, which
    are folded again. That takes a third of the work of a product with `matrix`.
    """
    cdef Pack[LONGEST] sums
    cdef Pack[LONGEST] differences
    cdef Py_ssize_t i, k, half, spacing = 1, length = size, source_step = step
    cdef const Pack* source = cells
    while length > 1:
        half = length // 2
        for i in range(half):
            butterfly(
                source + i * source_step, source + (length - 1 - i) * source_step, &sums[i],
                &differences[i],
            )
        for i in range(half):
            k = (2 * i + 1) * spacing
            combine(differences, 1, matrix + k * size, 1, half, out + k * step)
        source, source_step, length, spacing = sums, 1, half, 2 * spacing
    combine(source, 1, matrix, 1, 1, out)


cdef inline void inverse(
    Pack* cells, Py_ssize_t step, const float* matrix, Py_ssize_t size
) noexcept nogil:
    """Undo `forward`, in place."""
    cdef Pack[LONGEST] sums
    cdef Pack[LONGEST] differences
    cdef Py_ssize_t i, half = 1, spacing = size // 2, target_step = 1
    cdef Pack* target = sums
    combine(cells, 1, matrix, 1, 1, sums)
    while half < size:
        for i in range(half):
            combine(
                cells + spacing * step, 2 * spacing * step, matrix + spacing * size + i,
                2 * spacing * size, half, &differences[i],
            )
        if 2 * half == size:
            target, target_step = cells, step
        for i in range(half):
            butterfly(
                &sums[i], &differences[i], target + i * target_step,
                target + (2 * half - 1 - i) * target_step,
            )
        half, spacing = 2 * half, spacing // 2


cdef inline void shrink(
    Pack* coefficients, const Pack* guide, const float* levels, const float* variances,
    Py_ssize_t count, bint hard, Pack* kept, Pack* noise,
) noexcept nogil:
    """Scale each coefficient by a gain, and add up the gains and the noise that they let through.

    With c from the guide, the gain is whether c² exceeds the level if `hard`, and otherwise
    c² / (c² + level). A level of 0 keeps the coefficient.
    """
    cdef float[PACK] gains, shrunk, gain_sums, noise_sums
    cdef float square
    cdef Py_ssize_t i, lane
    for lane in range(PACK):
        gain_sums[lane], noise_sums[lane] = kept.lane[lane], noise.lane[lane]
    for i in range(count):
        for lane in range(PACK):
            square = guide[i].lane[lane] * guide[i].lane[lane] + <float>1e-20
            if hard:
                gains[lane] = <float>1 if square > levels[i] else <float>0
            else:
                gains[lane] = square / (square + levels[i])
            shrunk[lane] = gains[lane] * coefficients[i].lane[lane]
            gain_sums[lane] += gains[lane]
            noise_sums[lane] += gains[lane] * gains[lane] * variances[i]
        store(coefficients + i, shrunk)
    store(kept, gain_sums)
    store(noise, noise_sums)
