# cython: cdivision=True, wraparound=False
"""Entry points, one job to a file of `_entries/`. `_core.pyi` has the signatures."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport (
    INFINITY, M_PI, NAN, asinh, atan, cos, exp, fabs, floor, isnan, lgamma, log, log1p, pow, rint,
    sin, sinh, sqrt,
)
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

cimport rhofast._loops.cosines as cosines
cimport rhofast._loops.gaps as gaps
cimport rhofast._loops.inflation as inflation
cimport rhofast._loops.laws as laws
cimport rhofast._loops.likelihood as likelihood
cimport rhofast._loops.loading as loading
cimport rhofast._loops.misfits as misfits
cimport rhofast._loops.newton as newton
cimport rhofast._loops.pilot as pilot
cimport rhofast._loops.psi as psi
cimport rhofast._loops.ranks as ranks
cimport rhofast._loops.responses as responses
cimport rhofast._loops.samples as samples
cimport rhofast._loops.spectra as spectra
cimport rhofast._loops.splines as splines
cimport rhofast._loops.tweedie as tweedie
from rhofast._loops.cosines cimport LONGEST, PACK, Pack
from rhofast._loops.table cimport (
    BLOCK, LINEAR, Block, BlockSpace, Source, Table, add_moments, add_products, block_leverages,
    block_size, breathe, column, factor, moment_size, moment_stride, residuals, solve,
    squared_norms, strip_size,
)
from rhofast._loops.vector cimport (
    WIDTH, add_scaled, aligned, clip, dot, fast_exp, fast_log, fill, from_bits, greater, lesser,
    over_root, to_bits, total,
)

from functools import partial, reduce
from operator import iadd, methodcaller

import numpy as np

from rhofast._threads import ordered_map, sort_on_threads, spans

include "_entries/checks.pxi"
include "_entries/memory.pxi"
include "_entries/nets.pxi"
include "_entries/rows.pxi"
include "_entries/passes.pxi"
include "_entries/climb.pxi"
include "_entries/loading.pxi"
include "_entries/pilot.pxi"
include "_entries/screen.pxi"
include "_entries/leverage.pxi"
include "_entries/scales.pxi"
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
