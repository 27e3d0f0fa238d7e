# src_c/soft/primitives.h, which documents each of these.
from libc.stdint cimport int32_t

from .primitives cimport Block, ElementType, Primitives, Stream


cdef extern from "soft/primitives.h" nogil:
    enum:
        GROUP_BYTES "SEPCORE_GROUP_BYTES"
        SPARE_ROWS "SEPCORE_SPARE_ROWS"
        FLOAT_DEGREE "SEPCORE_FLOAT_DEGREE"
        DOUBLE_DEGREE "SEPCORE_DOUBLE_DEGREE"

    ctypedef enum Method "sepcore_soft_method":
        SEPCORE_COORDINATES, SEPCORE_NEAREST, SEPCORE_POSTERIORS, SEPCORE_MOST_PROBABLE
        SEPCORE_FOLDS, SEPCORE_MAXIMA, SEPCORE_SUMS, SEPCORE_TABLES

    ctypedef enum Form "sepcore_score_form":
        SEPCORE_LINEAR, SEPCORE_DISTANCE, SEPCORE_QUADRATIC

    ctypedef struct Factor "sepcore_factor":
        Py_ssize_t n_components, n_dims
        const void* parameters
        const void* whiteners
        const int32_t* kinds
        const int32_t* classes
        Py_ssize_t n_bits, n_odd
        const int32_t* columns

    ctypedef struct Piece "sepcore_piece":
        const char* cell_zero
        Py_ssize_t dim, first_column

    ctypedef struct StageTables "sepcore_stage":
        Method method
        Form form
        bint precise, max_log, adds_logarithms, has_priors
        Py_ssize_t n_dims, n_columns
        const double* weights
        const double* origins
        const double* size_weights
        double least_size
        bint has_long_rows
        double root_error, gain_error, depth_error, error, shallowest, tolerance
        Py_ssize_t n_factors
        const Factor* factors
        Py_ssize_t n_places, n_steps
        const int32_t* steps
        const int32_t* sides
        const int32_t* runs
        double far_gains[2]
        double lead
        int32_t class_mask
        int label_size
        Py_ssize_t n_pieces, piece_width
        const Piece* pieces
        const double* reaches
        double largest_size
        bint has_gaps

    ctypedef struct Work "sepcore_soft_work":
        Py_ssize_t pitch
        void* x
        void* z
        void* size
        void* gain
        void* values
        void* rows
        void* scratch
        int32_t* picks
        int32_t* unsure
        Block noise
        ElementType out_type
        double scale

    ctypedef struct SoftPrimitives "sepcore_soft_primitives":
        Py_ssize_t answer(const StageTables*, const Block*, const Work*, void*, Stream*) noexcept nogil


cdef inline const SoftPrimitives* soft_of(const Primitives* primitives) noexcept nogil:
    return <const SoftPrimitives*>primitives.soft
