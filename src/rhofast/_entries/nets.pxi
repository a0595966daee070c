# Entry points for the statistic T on finite nets.


def pair_sums(
    const double[:, ::1] log_density, const double[::1] weights, bint tanh,
    Py_ssize_t first, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out,
):
    """Add the psi sums over observations start to stop to out[j - first, k], for k < j."""
    cdef Py_ssize_t n_samples = log_density.shape[1], last = out.shape[1], count
    require(
        0 <= first < last <= log_density.shape[0],
        "out must have more columns than first, and at most one for each candidate",
    )
    require(out.shape[0] == last - first, "out must have a row for each candidate from first")
    require(0 <= start < stop <= n_samples, "start to stop must be a range of the observations")
    if weights is not None:
        require_length("weights", weights.shape[0], n_samples)
    cdef double[::1] space = np.empty(last * (psi.CHUNK + psi.GROUP) + 8)
    cdef psi.Chunk chunk
    chunk.values = aligned(&space[0])
    with nogil:
        while start < stop:
            count = min(<Py_ssize_t>psi.CHUNK, stop - start)
            psi.load_chunk(&chunk, log_density, weights, last, start, count)
            psi.add_pairs(&chunk, first, tanh, out)
            start += count


def duel_sums(
    const double[:, ::1] log_density, const double[::1] weights, bint tanh,
    const Py_ssize_t[:] own, const Py_ssize_t[:] rivals, const double[::1] floors, double[::1] out,
):
    """Write the psi sum of each pair, or an upper bound on it that is under the pair's floor."""
    cdef Py_ssize_t n_samples = log_density.shape[1], i
    require(
        own.shape[0] == rivals.shape[0] == floors.shape[0] == out.shape[0],
        "own, rivals, floors and out must have one length",
    )
    for i in range(own.shape[0]):
        require(
            0 <= min(own[i], rivals[i]) and max(own[i], rivals[i]) < log_density.shape[0],
            "own and rivals must hold row numbers of log_density",
        )
    cdef const double* weight = optional("weights", weights, n_samples)
    cdef double most
    with nogil:
        most = (total(weight, n_samples) if weight else n_samples) * (1.0 + 1e-9)
        for i in range(own.shape[0]):
            out[i] = psi.duel(log_density, own[i], rivals[i], weights, tanh, most, floors[i])


def affinity_row(const double[:, ::1] roots, Py_ssize_t j, double[:, ::1] out):
    """Write the affinities between law j and laws 0 to j, in both directions."""
    cdef Py_ssize_t k
    require(0 <= j < roots.shape[0], "j must be a row number of roots")
    require(
        roots.shape[0] == out.shape[0] == out.shape[1],
        "out must be square, with a row for each row of roots",
    )
    with nogil:
        for k in range(j + 1):
            out[j, k], out[k, j] = psi.affinities(roots, j, k)
