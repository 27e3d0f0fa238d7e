# src_c/network/primitives.h, which documents each of these.
from libc.stdint cimport int32_t

from .primitives cimport Block, ElementType, Primitives, Stream


cdef extern from "network/primitives.h" nogil:
    enum:
        ROW_GROUP "SEPCORE_ROW_GROUP"

    ctypedef struct WindowTables "sepcore_window":
        const double* knots
        const double* handovers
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
        bint are_exponentials

    ctypedef struct Place "sepcore_place":
        int32_t target, back

    ctypedef struct MixerTables "sepcore_mixer":
        Py_ssize_t n_outputs, width, order
        const Place* places
        const void* codes
        const void* series
        const void* bumps
        ElementType type
        const void* columns
        Py_ssize_t n_starts

    ctypedef struct NetworkPrimitives "sepcore_network_primitives":
        bint all_between(const double*, Py_ssize_t, double, double) noexcept nogil
        void add_units(const WindowTables*, Units*, const double*, double, double*, Stream*) noexcept nogil
        void weigh(const WindowTables*, Units*, const double*, Stream*) noexcept nogil
        Py_ssize_t chunk_lanes(Py_ssize_t, ElementType) noexcept nogil
        void mix(const MixerTables*, const Units*, char*, Stream) noexcept nogil
        void mix_columns(const MixerTables*, const Units*, char*, Stream) noexcept nogil


cdef inline const NetworkPrimitives* network_of(const Primitives* primitives) noexcept nogil:
    return <const NetworkPrimitives*>primitives.network
