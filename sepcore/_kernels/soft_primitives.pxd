# src_c/soft/primitives.h, which documents each of these.
from libc.stdint cimport int32_t

from .primitives cimport Block, Primitives, Stream


cdef extern from "soft/primitives.h" nogil:
    enum:
        SOFT_ROWS "SEPCORE_SOFT_ROWS"
        GROUP_BYTES "SEPCORE_GROUP_BYTES"
        PIECE_COLUMNS "SEPCORE_PIECE_COLUMNS"
        FLOAT_DEGREE "SEPCORE_FLOAT_DEGREE"
        DOUBLE_DEGREE "SEPCORE_DOUBLE_DEGREE"

    ctypedef struct Factor "sepcore_factor":
        Py_ssize_t n_components, first_dim, n_dims
        bint is_quadratic
        const void* parameters
        double error

    ctypedef struct Bits "sepcore_bits":
        Py_ssize_t n_bits
        const int32_t* columns
        const int32_t* n_zeros
        const int32_t* components
        bint max_log
        double largest

    ctypedef struct Table "sepcore_table":
        const char** middle_cells
        const double* weights
        double origin, reach

    ctypedef struct SoftBlock "sepcore_soft_block":
        Py_ssize_t n_rows, pitch
        const double* z
        const double* error
        void* scratch
        void* values
        int32_t* unsure
        double tolerance
        bint precise

    ctypedef struct SoftPrimitives "sepcore_soft_primitives":
        void project_with_error(
            const Block*, Py_ssize_t, const double*, double*, double*, Py_ssize_t
        ) noexcept nogil
        bint posteriors(const Factor*, Py_ssize_t, const int32_t*, const SoftBlock*, Stream*) noexcept nogil
        bint log_ratios(const Factor*, const Bits*, const SoftBlock*, Stream*) noexcept nogil
        bint interpolate(const Table*, Py_ssize_t, const Block*, const SoftBlock*, Stream*) noexcept nogil


cdef inline const SoftPrimitives* soft_of(const Primitives* primitives) noexcept nogil:
    return <const SoftPrimitives*>primitives.soft
