"""Probe the processor. Built for the baseline, so that it runs anywhere."""

cdef extern from *:
    """
    #ifdef RHOFAST_X86_BUILDS
    #define RHOFAST_HAS(feature) (__builtin_cpu_supports(feature) != 0)
    #else
    #define RHOFAST_HAS(feature) 0
    #endif
    #define RHOFAST_AVX2 (RHOFAST_HAS("avx2") && RHOFAST_HAS("fma"))
    #define RHOFAST_AVX512 \
        (RHOFAST_HAS("avx512f") && RHOFAST_HAS("avx512dq") && RHOFAST_HAS("avx512vl"))
    """
    bint RHOFAST_AVX2
    bint RHOFAST_AVX512


def instruction_sets():
    """Return the builds that this processor can run, slowest first."""
    if not RHOFAST_AVX2:
        return ("baseline",)
    return ("baseline", "avx2", "avx512") if RHOFAST_AVX512 else ("baseline", "avx2")
