# src_c/primitives.h, which documents each of these.
from libc.stdint cimport int32_t, int64_t, uintptr_t


cdef extern from "primitives.h" nogil:
    enum:
        MAX_LANES "SEPCORE_MAX_LANES"

    ctypedef enum ElementType "sepcore_type":
        FLOAT32 "SEPCORE_FLOAT32"
        FLOAT64 "SEPCORE_FLOAT64"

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

    ctypedef struct Stream "sepcore_stream":
        uintptr_t next
        Py_ssize_t bytes_per_row

    ctypedef struct Primitives "sepcore_primitives":
        const char* name
        bint project(const Block*, const double*, double*, double*, Stream) noexcept nogil
        bint locate(
            const LocatorTables*, Py_ssize_t, const double*, const double*, double, double, int32_t*
        ) noexcept nogil
        void sigmoid_pair(
            Py_ssize_t, const double*, const int32_t*, const double*, double,
            double*, double*, double*, Stream*,
        ) noexcept nogil

    const Primitives* supported "sepcore_supported"(int position)
    double exact_offset "sepcore_exact_offset"(const Block*, Py_ssize_t, const double*, double, double)
    Py_ssize_t element_size "sepcore_element_size"(ElementType)
    double element "sepcore_element"(const Block*, Py_ssize_t row, Py_ssize_t feature)
