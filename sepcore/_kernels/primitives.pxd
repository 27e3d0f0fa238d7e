# src_c/block.h and src_c/decide/primitives.h, which document each of these.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uintptr_t


cdef extern from "decide/primitives.h" nogil:
    enum:
        MAX_LANES "SEPCORE_MAX_LANES"
        CACHE_LINE "SEPCORE_CACHE_LINE"
        NARROW_ROWS "SEPCORE_NARROW_ROWS"
        LONG_ROW "SEPCORE_LONG_ROW"
        MAX_LEVELS "SEPCORE_MAX_LEVELS"
        MAX_STEPS "SEPCORE_MAX_STEPS"
        IN_DOUBT "SEPCORE_IN_DOUBT"

    ctypedef enum ElementType "sepcore_type":
        FLOAT32 "SEPCORE_FLOAT32"
        FLOAT64 "SEPCORE_FLOAT64"
        INT8 "SEPCORE_INT8"
        UINT8 "SEPCORE_UINT8"
        INT16 "SEPCORE_INT16"
        UINT16 "SEPCORE_UINT16"

    ctypedef struct Block "sepcore_block":
        const char* data
        Py_ssize_t n_rows, n_features, row_stride, feature_stride
        ElementType type

    ctypedef struct Bucket "sepcore_bucket":
        double cut
        int64_t rank

    ctypedef struct LocatorTables "sepcore_locator":
        double origin, density, last_bucket, slack
        const Bucket* buckets
        const int32_t* ranks
        const double* cuts
        int32_t first_step

    ctypedef struct Ruler "sepcore_ruler":
        double relative, absolute, tolerance, inverse_norm
        const double* boundaries
        const double* bucket_ends

    ctypedef struct Axes "sepcore_axes":
        Py_ssize_t n_axes, n_features
        const float* weights
        const float* origins

    ctypedef struct Tree "sepcore_tree":
        float* cuts
        float reach
        int n_levels
        int16_t n_ranks, lowest_rank

    ctypedef struct Steps "sepcore_steps":
        int n_steps
        float* after
        uint8_t* values

    ctypedef struct Stream "sepcore_stream":
        uintptr_t next
        Py_ssize_t bytes_per_row

    ctypedef struct DecidePrimitives "sepcore_decide_primitives":
        bint project(const Block*, const double*, double*, double*, Stream) noexcept nogil
        bint locate(
            const LocatorTables*, Py_ssize_t, const double*, const double*, double, double, int32_t*
        ) noexcept nogil
        bint clearance(
            const LocatorTables*, const Ruler*, Py_ssize_t, const double*, const double*, int32_t*,
            const double*, double*, int64_t*, Stream,
        ) noexcept nogil
        float to_columns(const Block*, float*, Py_ssize_t) noexcept nogil
        void estimate_columns(
            const Axes*, Py_ssize_t, const float*, const int32_t*, float*, Py_ssize_t
        ) noexcept nogil
        float estimate_rows(const Axes*, const Block*, float*, Py_ssize_t, uintptr_t) noexcept nogil
        float estimate_pairs(const Axes*, const Block*, float*, Py_ssize_t, uintptr_t) noexcept nogil
        void rank(
            const Tree*, float, Py_ssize_t, const float*, bint, int16_t*, uint16_t*, Stream
        ) noexcept nogil
        Py_ssize_t find_unsure(Py_ssize_t, const uint16_t*, int32_t*, Py_ssize_t) noexcept nogil
        void write_bytes(const uint8_t*, int, Py_ssize_t, const int16_t*, uint8_t*) noexcept nogil
        bint step(const Steps*, const Block*, uint8_t*, const Stream*) noexcept nogil

    ctypedef struct Primitives "sepcore_set":
        const char* name
        const DecidePrimitives* decide
        const void* network
        const void* soft

    const Primitives* supported "sepcore_supported"(int position)
    double exact_offset "sepcore_exact_offset"(const Block*, Py_ssize_t, const double*, double, double, int)
    void prefetch "sepcore_prefetch"(Stream*, Py_ssize_t n_rows)
    void prefetch_line "sepcore_prefetch_line"(Stream*)
    bint is_integer "sepcore_is_integer"(ElementType)
    Py_ssize_t element_size "sepcore_element_size"(ElementType)
    double element "sepcore_element"(const Block*, Py_ssize_t row, Py_ssize_t feature)
