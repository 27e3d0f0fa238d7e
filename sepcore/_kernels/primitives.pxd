# src_c/block.h and src_c/decide/primitives.h, which document each of these.
from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t


cdef extern from "decide/primitives.h" nogil:
    enum:
        MAX_LANES "SEPCORE_MAX_LANES"
        CACHE_LINE "SEPCORE_CACHE_LINE"
        LEAST_TILE "SEPCORE_LEAST_TILE"
        MOST_TILE "SEPCORE_MOST_TILE"
        LONG_ROW "SEPCORE_LONG_ROW"
        BYTE_RANKS "SEPCORE_BYTE_RANKS"
        MAX_STEPS "SEPCORE_MAX_STEPS"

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

    ctypedef struct ExactEdges "sepcore_edges":
        const double* a
        const double* ends
        const double* margins
        int32_t n_edges
        double relative, absolute

    ctypedef enum Ranking "sepcore_ranking":
        TREE "SEPCORE_TREE"
        BUCKETS "SEPCORE_BUCKETS"

    ctypedef struct FilterAxis "sepcore_filter_axis":
        ExactEdges edges
        Py_ssize_t first_column
        const double* weights
        const double* places
        double weight_sum, origin, gap, unevenness
        Ranking ranking
        const LocatorTables* locator
        const uint8_t* addends
        int32_t multiplier, lowest_rank, mask
        float* scaled

    ctypedef enum Reading "sepcore_reading":
        FEATURES "SEPCORE_FEATURES"
        WINDOWS "SEPCORE_WINDOWS"
        ALONG_ROWS "SEPCORE_ALONG_ROWS"
        PAIRS "SEPCORE_PAIRS"
        FORTRAN "SEPCORE_FORTRAN"

    ctypedef struct Output "sepcore_output":
        const char* labels
        const int32_t* starts
        Py_ssize_t item_size
        bint counts

    ctypedef struct Filter "sepcore_filter":
        Py_ssize_t n_axes, tile_rows, pitch, n_series, n_terms
        FilterAxis* axes
        Reading reading
        float* columns
        const float* weights
        const char* const* table_columns
        Py_ssize_t table_offset
        const int32_t* starts
        int n_planes, n_entries
        int32_t n_numbers
        const uint8_t* table
        Output output
        float limit
        int64_t n_settled
        bint has_stopped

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
        Py_ssize_t filter(Filter*, const Block*, char*) noexcept nogil
        int most_tree_edges
        bint step(const Steps*, const Block*, Py_ssize_t, char*) noexcept nogil
        void emit(const Output*, int32_t*, Py_ssize_t, Py_ssize_t, char*, Stream) noexcept nogil
        int32_t exact_rank(
            const ExactEdges*, const Block*, Py_ssize_t, double, double, int32_t
        ) noexcept nogil

    ctypedef struct Primitives "sepcore_set":
        const char* name
        const DecidePrimitives* decide
        const void* network
        const void* soft

    const Primitives* supported "sepcore_supported"(int position)
    double exact_offset "sepcore_exact_offset"(const Block*, Py_ssize_t, const double*, double, double, int)
    void copy_labels "sepcore_write_labels"(const char*, Py_ssize_t, const int32_t*, Py_ssize_t, char*)
    void prefetch "sepcore_prefetch"(Stream*, Py_ssize_t n_rows)
    void prefetch_line "sepcore_prefetch_line"(Stream*)
    bint is_integer "sepcore_is_integer"(ElementType)
    Py_ssize_t element_size "sepcore_element_size"(ElementType)
    double element "sepcore_element"(const Block*, Py_ssize_t row, Py_ssize_t feature)
