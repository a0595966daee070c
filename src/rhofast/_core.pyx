# cython: cdivision=True, wraparound=False
"""Entry points, one job to a file of `_entries/`. `_core.pyi` has the signatures."""

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport (
    INFINITY, M_PI, NAN, asinh, atan, cos, exp, fabs, floor, isnan, lgamma, log, log1p, rint, sin,
    sinh, sqrt,
)
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

cimport rhofast._loops.gaps as gaps
cimport rhofast._loops.laws as laws
cimport rhofast._loops.likelihood as likelihood
cimport rhofast._loops.loading as loading
cimport rhofast._loops.newton as newton
cimport rhofast._loops.pilot as pilot
cimport rhofast._loops.psi as psi
cimport rhofast._loops.samples as samples
cimport rhofast._loops.spectra as spectra
cimport rhofast._loops.splines as splines
from rhofast._loops.table cimport (
    BLOCK, LINEAR, Block, BlockSpace, Source, Table, add_moments, block_size, breathe, column,
    factor, moment_size, moment_stride, residuals, squared_norms,
)
from rhofast._loops.vector cimport (
    WIDTH, add_scaled, aligned, clip, dot, fast_exp, fast_log, fill, from_bits, greater, lesser,
    to_bits, total,
)

from operator import methodcaller

import numpy as np

from rhofast._threads import ordered_map, spans


cdef int require(bint condition) except -1:
    if not condition:
        raise ValueError("the compiled core was given arrays whose shapes do not agree")
    return 0


cdef inline double* first_of(const double[::1] values) noexcept nogil:
    """Return where a vector starts, which may be empty."""
    return <double*>&values[0] if values.shape[0] else NULL


cdef const double* optional(const double[::1] values, Py_ssize_t length) except? NULL:
    if values is None:
        return NULL
    require(values.shape[0] == length)
    return &values[0]


include "_entries/nets.pxi"
include "_entries/rows.pxi"
include "_entries/passes.pxi"
include "_entries/screen.pxi"
include "_entries/responses.pxi"
include "_entries/levels.pxi"
include "_entries/features.pxi"
include "_entries/arrays.pxi"
include "_entries/windows.pxi"
include "_entries/points.pxi"
include "_entries/trees.pxi"
include "_entries/samples.pxi"
include "_entries/bins.pxi"
include "_entries/ascent.pxi"
include "_entries/families.pxi"
include "_entries/objective.pxi"
include "_entries/mixture.pxi"
include "_entries/limits.pxi"
include "_entries/curves.pxi"
include "_entries/pieces.pxi"
include "_entries/density.pxi"
