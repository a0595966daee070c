# Entry points for the smoothers of arrays: spectra, norms and splines.


def spectral_sums(
    const float[:, :, ::1] stored, const Py_ssize_t[:] rows, float offset,
    const float[:, ::1] weights, bint square, double[:, ::1] out,
):
    """Sum some stored spectra, with `offset` added, against weights.

    If `square`, out[i, k] sums the squared modulus against weights[k]. If not, out[i, 0] sums
    each plane against its own row of weights.
    """
    cdef Py_ssize_t count = stored.shape[2], i, k, plane
    require(weights.shape[1] == count, "weights must be as long as a spectrum")
    require(
        out.shape[0] == rows.shape[0] and out.shape[1] > 0,
        "out must have a row for each of rows, and a column",
    )
    require(
        weights.shape[0] == (out.shape[1] if square else stored.shape[1]),
        "weights must have a row for each column of out if square, or else for each plane",
    )
    for i in range(rows.shape[0]):
        require(0 <= rows[i] < stored.shape[0], "rows must hold row numbers of stored")
    with nogil:
        for i in range(rows.shape[0]):
            fill(&out[i, 0], 0.0, out.shape[1])
            for plane in range(stored.shape[1]):
                if not square:
                    out[i, 0] += spectra.weighted_sum(
                        &stored[rows[i], plane, 0], 0.0 if plane else offset, &weights[plane, 0],
                        count, False,
                    )
                for k in range(out.shape[1] if square else 0):
                    out[i, k] += spectra.weighted_sum(
                        &stored[rows[i], plane, 0], 0.0 if plane else offset, &weights[k, 0],
                        count, True,
                    )


def spectral_product(const float[:, ::1] stored, const float[::1] base, float[::1] out):
    """Write one kernel's spectrum times `base`, which is real or interleaved complex."""
    cdef Py_ssize_t count = stored.shape[1]
    require(
        base.shape[0] == out.shape[0] and out.shape[0] in (stored.shape[0] * count, 2 * count),
        "base and out must be as long as the spectrum, or twice as long if complex",
    )
    with nogil:
        spectra.multiply(stored, base, out)


def norm(const float[::1] values, const float[::1] mask, double n_kept, double p):
    """Return the mean-normalised p-norm of the n_kept values where mask is 1."""
    cdef double result
    require(values.shape[0] == mask.shape[0], "values and mask must have one length")
    with nogil:
        result = spectra.norm(values, mask, n_kept, p)
    return result


def projection_sums(
    const double[:, :, :, ::1] values, const double[:, ::1] forms, double[:, :, ::1] out
):
    """Add values[i, j, k] to out[f, bin], for the bin that each form f puts the cell in."""
    cdef Py_ssize_t depth = values.shape[3], f, i, j
    require(forms.shape[1] == 4, "forms must have 4 columns")
    require(out.shape[0] == forms.shape[0], "out must have a row for each form")
    require(out.shape[2] == depth, "out and values must have the same last axis")
    require(out.shape[1] > 0, "out must have a bin")
    with nogil:
        for f in range(forms.shape[0]):
            for i in range(values.shape[0]):
                for j in range(values.shape[1]):
                    splines.add_to_bins(
                        &forms[f, 0], i, j, values.shape[2], &values[i, j, 0, 0], depth,
                        <int>out.shape[1], &out[f, 0, 0],
                    )


cdef int lay_out(splines.Model* model, widths, sizes) except -1:
    cdef Py_ssize_t term, index = 0
    require(sum(widths) == len(sizes), "widths must add up to the number of sizes")
    require(len(sizes) <= splines.MAX_INDICES, "sizes must have at most MAX_INDICES values")
    require(min(sizes) >= 4, "sizes must be at least 4")
    require(set(widths) <= {1, 2}, "widths must be 1 or 2")
    model.n_terms, model.n_indices = len(widths), len(sizes)
    for term, width in enumerate(widths):
        model.widths[term] = width
        model.n_groups += 1 if width == 1 else 4
        model.n_coefficients += sizes[index] * (1 if width == 1 else sizes[index + 1])
        index += width
    for index in range(model.n_indices):
        model.sizes[index] = sizes[index]
    return 0


cdef void mirror(double[:, ::1] gram) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(gram.shape[0]):
        for j in range(i):
            gram[i, j] = gram[j, i]


@cython.final
cdef class Splines:
    """A sum of spline terms on a 3-D grid: each term's width, and each index's size and form."""

    cdef splines.Model model

    def __cinit__(self, widths, sizes, const double[:, ::1] forms):
        require(
            forms.shape[0] == len(sizes) and forms.shape[1] == 4,
            "forms must have a row for each of sizes, and 4 columns",
        )
        lay_out(&self.model, widths, sizes)
        cdef Py_ssize_t index
        for index in range(forms.shape[0]):
            memcpy(self.model.forms[index], &forms[index, 0], 32)

    def project(self, const double[:, :, :, ::1] arrays, bint with_gram):
        """Return each array's products with the basis, and the basis's Gram matrix or None."""
        cdef Py_ssize_t size = self.model.n_coefficients, length = arrays.shape[3], i, j, k, part
        cdef Py_ssize_t stride = arrays.shape[1] * arrays.shape[2] * length
        products = np.zeros((arrays.shape[0], size))
        upper = np.zeros([size if with_gram else 1] * 2)
        cdef double[:, ::1] sums = products, gram = upper
        cdef splines.Run run
        cdef int count
        require(arrays.shape[0] > 0, "arrays must not be empty")
        with nogil:
            for i in range(arrays.shape[1]):
                for j in range(arrays.shape[2]):
                    for part in range((length + splines.CELLS - 1) // splines.CELLS):
                        k = part * splines.CELLS
                        count = <int>min(<Py_ssize_t>splines.CELLS, length - k)
                        splines.load_run(&self.model, i, j, k, count, -1, &run)
                        splines.add_run(
                            &self.model, &run, count, &arrays[0, i, j, k], arrays.shape[0], stride,
                            &sums[0, 0], &gram[0, 0] if with_gram else NULL,
                        )
            mirror(gram)
        return products, upper if with_gram else None

    def evaluate(self, const double[::1] coefficients, Py_ssize_t derived, double[:, :, ::1] out):
        """Write the sum at every cell or, for a flattened matrix, its quadratic form.

        Unless `derived` is -1, that index's splines are replaced by their derivatives.
        """
        cdef Py_ssize_t size = self.model.n_coefficients, length = out.shape[2], i, j, k, part
        cdef splines.Run run
        cdef int count
        require(
            coefficients.shape[0] in (size, size * size),
            "coefficients must be a vector, or a flattened square matrix, over the basis",
        )
        with nogil:
            for i in range(out.shape[0]):
                for j in range(out.shape[1]):
                    for part in range((length + splines.CELLS - 1) // splines.CELLS):
                        k = part * splines.CELLS
                        count = <int>min(<Py_ssize_t>splines.CELLS, length - k)
                        splines.load_run(&self.model, i, j, k, count, derived, &run)
                        splines.evaluate_run(
                            &self.model, &run, count, &coefficients[0],
                            coefficients.shape[0] > size, &out[i, j, k],
                        )
