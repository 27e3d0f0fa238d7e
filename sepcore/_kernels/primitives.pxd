# src_c/primitives.h, which documents each of these.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uintptr_t


cdef extern from "primitives.h" nogil:
    enum:
        MAX_LANES "SEPCORE_MAX_LANES"
        CACHE_LINE "SEPCORE_CACHE_LINE"
        SPARE_VALUES "SEPCORE_SPARE_VALUES"
        NARROW_ROWS "SEPCORE_NARROW_ROWS"
        LONG_ROW "SEPCORE_LONG_ROW"
        MAX_LEVELS "SEPCORE_MAX_LEVELS"
        MAX_STEPS "SEPCORE_MAX_STEPS"
        IN_DOUBT "SEPCORE_IN_DOUBT"
        SOFT_ROWS "SEPCORE_SOFT_ROWS"
        GROUP_BYTES "SEPCORE_GROUP_BYTES"
        PIECE_COLUMNS "SEPCORE_PIECE_COLUMNS"
        FLOAT_DEGREE "SEPCORE_FLOAT_DEGREE"
        DOUBLE_DEGREE "SEPCORE_DOUBLE_DEGREE"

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

    ctypedef struct WindowTables "sepcore_window":
        const double* knots
        double scale
        Py_ssize_t width
        int32_t first_weighted, last_start
        ElementType type
        const double* anchors
        const void* ratios
        double spread

    ctypedef struct Units "sepcore_units":
        Py_ssize_t n_rows, pitch
        int32_t* start
        void* values

    ctypedef struct Place "sepcore_place":
        int32_t target, back

    ctypedef struct MixerTables "sepcore_mixer":
        Py_ssize_t n_outputs, width, order
        const Place* places
        const void* codes
        const void* series
        const void* bumps
        ElementType type

    ctypedef struct Stream "sepcore_stream":
        uintptr_t next
        Py_ssize_t bytes_per_row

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

    ctypedef struct Primitives "sepcore_primitives":
        const char* name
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
        bint project_pair(const Block*, const double*, int, double*, Py_ssize_t, Stream) noexcept nogil
        void add_units(const WindowTables*, Units*, const double*, double, double*, Stream*) noexcept nogil
        void weigh(const WindowTables*, Units*, const double*, Stream*) noexcept nogil
        Py_ssize_t chunk_lanes(Py_ssize_t, ElementType) noexcept nogil
        void mix(const MixerTables*, const Units*, char*, Stream) noexcept nogil
        void project_with_error(
            const Block*, Py_ssize_t, const double*, double*, double*, Py_ssize_t
        ) noexcept nogil
        bint posteriors(const Factor*, Py_ssize_t, const int32_t*, const SoftBlock*, Stream*) noexcept nogil
        bint log_ratios(const Factor*, const Bits*, const SoftBlock*, Stream*) noexcept nogil
        bint interpolate(const Table*, Py_ssize_t, const Block*, const SoftBlock*, Stream*) noexcept nogil

    const Primitives* supported "sepcore_supported"(int position)
    double exact_offset "sepcore_exact_offset"(const Block*, Py_ssize_t, const double*, double, double, int)
    void prefetch "sepcore_prefetch"(Stream*, Py_ssize_t n_rows)
    void prefetch_line "sepcore_prefetch_line"(Stream*)
    bint is_integer "sepcore_is_integer"(ElementType)
    Py_ssize_t element_size "sepcore_element_size"(ElementType)
    double element "sepcore_element"(const Block*, Py_ssize_t row, Py_ssize_t feature)
