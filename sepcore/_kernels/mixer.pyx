"""From the weights of a window's places to the network's outputs, or to the class of the nearest code."""

cimport cython
from libc.math cimport exp, expm1
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy, memset

from .axis cimport primitives_named
from .codebook cimport Codebook
from .network_primitives cimport MixerTables, NetworkPrimitives, Place, Units, network_of
from .primitives cimport (
    CACHE_LINE, FLOAT32, FLOAT64, ElementType, Stream, element_size, prefetch, prefetch_line,
)

import numpy as np

ctypedef fused weight_t:
    float
    double

ctypedef fused output_t:
    float
    double

# Weights add up to at most 1, so one above this wins whatever the rounding.
cdef double MAJORITY = 0.51
# Outputs that do not go straight to their place wait in scratch memory: so many at a time, or one row's.
cdef Py_ssize_t STAGED_OUTPUTS = 256


def link_places(const int32_t[::1] targets, Py_ssize_t width):
    """Each place's class, and how far back that last stood: `width` + 1 if it is beyond any window."""
    cdef int32_t[:, ::1] places = np.empty((targets.shape[0], 2), np.int32)
    cdef int32_t[::1] last_seen = np.full(np.max(targets) + 1, -width - 1, np.int32)
    cdef Py_ssize_t place
    for place in range(targets.shape[0]):
        places[place, 0], places[place, 1] = targets[place], min(place - last_seen[targets[place]], width + 1)
        last_seen[targets[place]] = place
    return np.asarray(places)


def fading_means(const double[:] gaps, const double[:, :] codes, Py_ssize_t order):
    """Moving means of the `codes` that fade by exp(-q · gap) at each step, for q from 1 to `order`."""
    cdef double[:, :, ::1] means = np.empty((codes.shape[0], order, codes.shape[1]))
    cdef Py_ssize_t place, q, column
    cdef double ratio, rest, kept, added
    np.asarray(means)[0] = codes[0]
    for place in range(1, codes.shape[0]):
        ratio, rest = exp(-gaps[place - 1]), -expm1(-gaps[place - 1])
        kept, added = 1, 0
        for q in range(order):
            kept, added = kept * ratio, rest + added * ratio
            for column in range(codes.shape[1]):
                means[place, q, column] = kept * means[place - 1, q, column] + added * codes[place, column]
    return np.asarray(means)


cdef const void* start_of(array) except? NULL:
    return NULL if array is None else <const void*><uintptr_t>array.ctypes.data


cdef ElementType float_type(dtype) except *:
    return FLOAT32 if dtype == np.float32 else FLOAT64


cdef in_chunks(array, Py_ssize_t lanes):
    """From [...][term][output] to [...][chunk][term][lane]."""
    n_outputs = array.shape[array.ndim - 1]
    columns = np.minimum(np.arange(0, n_outputs, lanes), n_outputs - lanes)[:, None] + np.arange(lanes)
    return array[..., columns].swapaxes(-2, -3)


cdef aligned(array, dtype):
    """A copy that starts on a cache line. Only a code that is never used can be too large for a float."""
    if array is None:
        return None
    memory = np.empty(array.size + CACHE_LINE, dtype)
    copy = memory[-memory.ctypes.data % CACHE_LINE // memory.itemsize:][:array.size].reshape(array.shape)
    with np.errstate(over="ignore", under="ignore"):
        copy[...] = array
    return copy


@cython.final
cdef class Mixer:
    """`sepcore_mixer` in src_c/network describes the arrays, which are given with the outputs last.

    Without a `codebook` the codes are one-hot, and `codes` is the identity or None.
    """

    def __init__(
        self, places, bint repeats, Py_ssize_t n_outputs, Py_ssize_t width, dtype, out_dtype, codes, series,
        bumps, columns, Codebook codebook, str backend,
    ):
        self.primitives = primitives_named(backend)
        lanes = network_of(self.primitives).chunk_lanes(n_outputs, float_type(dtype))
        series = None if series is None else aligned(in_chunks(series, lanes), dtype)
        bumps = None if bumps is None else aligned(in_chunks(bumps, lanes), dtype)
        columns = aligned(columns, dtype)
        if codes is not None and not (codes.dtype == dtype and codes.flags.c_contiguous):
            codes = aligned(codes, dtype)
        self.owned, self.codebook = (places, codes, series, bumps, columns), codebook
        self.tables = MixerTables(
            n_outputs, width, 0 if series is None else series.shape[1], <const Place*>start_of(places),
            start_of(codes), start_of(series), start_of(bumps), float_type(dtype), start_of(columns),
            len(places) - width,
        )
        self.out_type, self.repeats, self.n_zeros = float_type(out_dtype), repeats, places[0, 1]
        self.scratch_size = 2 * self.n_zeros
        if can_stage(&self.tables):
            self.scratch_size += 2 * max(STAGED_OUTPUTS, n_outputs)

    cdef void write(
        self, const Units* units, const int32_t* rows, char* out, double* scratch, Stream* streams
    ) noexcept nogil:
        """Write each row's outputs at its position in the block, which increases with the row.

        Mixing prefetches the first stream and scattering the second, up to a cache line a row.
        """
        cdef Py_ssize_t row, n_rows = units.n_rows, size = self.tables.n_outputs * element_size(self.out_type)
        cdef bint adjacent = rows[n_rows - 1] - rows[0] == n_rows - 1
        cdef Units some
        if adjacent and not mixes(&self.tables):
            write_sparse(self, units, out + rows[0] * size, scratch + self.n_zeros, streams)
        elif adjacent and self.tables.type == self.out_type:
            mix(self, units, out + rows[0] * size, streams)
        elif can_stage(&self.tables):
            write_staged(self, units, rows, out, scratch, streams)
        else:
            for row in range(n_rows):
                some = part_of(self, units, row, 1)
                write_sparse(self, &some, out + rows[row] * size, scratch + self.n_zeros, streams)

    cdef void pick(
        self, const Units* units, const int32_t* rows, int32_t* picks, double* scratch
    ) noexcept nogil:
        """Give each row the first class whose code is nearest to what `write` would write."""
        if self.tables.type == FLOAT32:
            pick_classes(self, units, <const float*>units.values, rows, picks, scratch)
        else:
            pick_classes(self, units, <const double*>units.values, rows, picks, scratch)


cdef inline bint can_stage(const MixerTables* tables) noexcept nogil:
    """Long rows of mostly zeros are cheaper to write in place, one by one, than to copy."""
    return mixes(tables) or 4 * tables.n_outputs <= STAGED_OUTPUTS


cdef inline Units part_of(Mixer mixer, const Units* units, Py_ssize_t first, Py_ssize_t most) noexcept nogil:
    cdef char* values = <char*>units.values + first * element_size(mixer.tables.type)
    cdef Py_ssize_t n_rows = min(units.n_rows - first, most)
    return Units(n_rows, units.pitch, units.start + first, values, units.are_exponentials)


cdef inline Py_ssize_t staged_rows(Mixer mixer) noexcept nogil:
    return max(STAGED_OUTPUTS // mixer.tables.n_outputs, 1)


cdef inline Stream next_rows(Stream* stream, const Units* units) noexcept nogil:
    return take_share(stream, units.n_rows, stream.bytes_per_row)


cdef void mix(Mixer mixer, const Units* units, void* out, Stream* streams) noexcept nogil:
    """Write whole rows, one after the other, in the type of the weights."""
    cdef const NetworkPrimitives* network = network_of(mixer.primitives)
    write = network.mix if mixer.tables.columns == NULL else network.mix_columns
    write(&mixer.tables, units, <char*>out, next_rows(&streams[0], units))
    if scatters(&mixer.tables) and mixer.tables.type == FLOAT32:
        scatter(mixer, units, <const float*>units.values, <float*>out, streams)
    elif scatters(&mixer.tables):
        scatter(mixer, units, <const double*>units.values, <double*>out, streams)


cdef void write_staged(
    Mixer mixer, const Units* units, const int32_t* rows, char* out, double* scratch, Stream* streams
) noexcept nogil:
    """For rows that lie apart, or whose doubles must be rounded to floats."""
    cdef Py_ssize_t i, row, n_joined, first = 0, m = mixer.tables.n_outputs
    cdef Py_ssize_t size = m * element_size(mixer.out_type)
    cdef double* staged = scratch + 2 * mixer.n_zeros
    cdef float* outputs
    cdef Units some
    while first < units.n_rows:
        some = part_of(mixer, units, first, staged_rows(mixer))
        if mixes(&mixer.tables):
            mix(mixer, &some, staged, streams)
        else:
            write_sparse(mixer, &some, <char*>staged, scratch + mixer.n_zeros, streams)
        n_joined = some.n_rows if rows[first + some.n_rows - 1] - rows[first] == some.n_rows - 1 else 1
        row = 0
        while row < some.n_rows:
            if mixer.tables.type == mixer.out_type or not mixes(&mixer.tables):
                memcpy(out + rows[first + row] * size, <char*>staged + row * size, n_joined * size)
            else:
                outputs = <float*>(out + rows[first + row] * size)
                for i in range(n_joined * m):
                    outputs[i] = <float>staged[row * m + i]
            row += n_joined
        first += some.n_rows


cdef void write_sparse(
    Mixer mixer, const Units* units, char* out, double* sums, Stream* streams
) noexcept nogil:
    memset(out, 0, units.n_rows * mixer.tables.n_outputs * element_size(mixer.out_type))
    if mixer.tables.type == FLOAT32:
        scatter(mixer, units, <const float*>units.values, <float*>out, streams)
    elif mixer.out_type == FLOAT64:
        scatter(mixer, units, <const double*>units.values, <double*>out, streams)
    elif not mixer.repeats:
        scatter(mixer, units, <const double*>units.values, <float*>out, streams)
    else:
        scatter_sums(mixer, units, <float*>out, sums, next_rows(&streams[1], units))


cdef void scatter(
    Mixer mixer, const Units* units, const weight_t* weights, output_t* out, Stream* streams
) noexcept nogil:
    # The series has taken the first and the last weight.
    cdef Py_ssize_t first = mixer.tables.order > 0, stop = mixer.tables.width + 1 - first
    cdef Py_ssize_t i, row, m = mixer.tables.n_outputs, pitch = units.pitch, whole = units.n_rows // 4 * 4
    cdef const Place* places = mixer.tables.places
    cdef const int32_t* start = units.start
    cdef const weight_t* weight
    cdef Py_ssize_t a, b, c, d
    cdef Stream ahead = next_rows(&streams[1], units)
    # Four rows take each step together, since an addition may wait for the one before it in its own row.
    for row in range(0, whole, 4):
        a, b, c, d = start[row], start[row + 1], start[row + 2], start[row + 3]
        prefetch(&ahead, 4)
        for i in range(first, stop):
            weight = weights + i * pitch + row
            out[(places + i)[a].target] += <output_t>weight[0]
            (out + m)[(places + i)[b].target] += <output_t>weight[1]
            (out + 2 * m)[(places + i)[c].target] += <output_t>weight[2]
            (out + 3 * m)[(places + i)[d].target] += <output_t>weight[3]
        out += 4 * m
    for row in range(whole, units.n_rows):
        for i in range(first, stop):
            out[places[start[row] + i].target] += <output_t>weights[i * pitch + row]
        out += m


cdef void scatter_sums(
    Mixer mixer, const Units* units, float* out, double* sums, Stream ahead
) noexcept nogil:
    """Like `scatter`, with each class's sum kept in double beside the output, to be rounded only once."""
    cdef Py_ssize_t row, i
    cdef const double* weights = <const double*>units.values
    cdef const Place* places
    for row in range(units.n_rows):
        prefetch_line(&ahead)
        places = mixer.tables.places + units.start[row]
        for i in range(mixer.tables.width + 1):
            sums[i] = weights[i * units.pitch + row] + sums[i - places[i].back]
            out[places[i].target] = <float>sums[i]
        out += mixer.tables.n_outputs


cdef void pick_classes(
    Mixer mixer, const Units* units, const weight_t* weights, const int32_t* rows, int32_t* picks,
    double* scratch,
) noexcept nogil:
    cdef Py_ssize_t i, row, n_open = 0, n_rows = units.n_rows, pitch = units.pitch, width = mixer.tables.width
    # One more than the place, if there is one, that outweighs all the others together.
    cdef weight_t heaviest[MOST_ROWS]
    cdef weight_t number, majority = MAJORITY
    cdef int32_t found, n_undecided = 0
    cdef int32_t chosen[MOST_ROWS]
    # The rows in which there is none.
    cdef int32_t open_rows[MOST_ROWS]
    cdef weight_t* sums = <weight_t*>(scratch + mixer.n_zeros)
    cdef Units some
    cdef const Place* places = mixer.tables.places
    cdef const int32_t* start = units.start
    # With no such place the middle one is the guess.
    cdef int32_t middle = <int32_t>(width // 2)
    memset(heaviest, 0, n_rows * sizeof(weight_t))
    for i in range(width + 1 if width else 0):
        number = i + 1
        for row in range(n_rows):
            heaviest[row] += number if weights[i * pitch + row] > majority else 0
    for row in range(n_rows):
        found = <int32_t>heaviest[row]
        chosen[row] = start[row] + (found - 1 if found else middle)
        n_undecided += not found
    for row in range(n_rows):
        picks[rows[row]] = places[chosen[row]].target
    for row in range(n_rows if n_undecided else 0):
        open_rows[n_open] = <int32_t>row
        n_open += heaviest[row] == 0
    if not mixes(&mixer.tables):
        for row in open_rows[:n_open]:
            picks[rows[row]] = largest_scattered(mixer, units, weights, row, sums)
    elif mixer.codebook is None and 2 * n_open < n_rows:
        for row in open_rows[:n_open]:
            some = part_of(mixer, units, row, 1)
            pick_from_outputs(mixer, &some, rows + row, picks, scratch + 2 * mixer.n_zeros)
    else:
        row = 0
        while row < n_rows:
            some = part_of(mixer, units, row, staged_rows(mixer))
            pick_from_outputs(mixer, &some, rows + row, picks, scratch + 2 * mixer.n_zeros)
            row += some.n_rows


cdef void pick_from_outputs(
    Mixer mixer, const Units* units, const int32_t* rows, int32_t* picks, double* outputs
) noexcept nogil:
    """For no more than `staged_rows`. Each pick so far is a guess."""
    cdef Py_ssize_t i, row, m = mixer.tables.n_outputs, n_numbers = units.n_rows * m
    cdef float* floats = <float*>(outputs + n_numbers)
    cdef Stream nothing[2]
    memset(nothing, 0, sizeof(nothing))
    if mixer.tables.type == FLOAT32:
        mix(mixer, units, floats, nothing)
        for i in range(n_numbers):
            outputs[i] = floats[i]
    else:
        mix(mixer, units, outputs, nothing)
        for i in range(n_numbers if mixer.out_type == FLOAT32 else 0):
            outputs[i] = <float>outputs[i]
    for row in range(units.n_rows):
        if mixer.codebook is not None:
            picks[rows[row]] = mixer.codebook.nearest(outputs + row * m, picks[rows[row]])
        elif not outputs[row * m + picks[rows[row]]] > MAJORITY:
            picks[rows[row]] = first_largest(outputs + row * m, m)


cdef int32_t first_largest(const double* outputs, Py_ssize_t n_outputs) noexcept nogil:
    cdef int32_t column, best = 0
    cdef double most = outputs[0]
    for column in range(1, n_outputs):
        # Without a branch, which rows in random order would mispredict.
        best = max(best, column & -<int32_t>(outputs[column] > most))
        most = max(most, outputs[column])
    return best


cdef int32_t largest_scattered(
    Mixer mixer, const Units* units, const weight_t* weights, Py_ssize_t row, weight_t* sums
) noexcept nogil:
    """`first_largest` without the zeros, of which there may be millions. A class's total only ever grows."""
    cdef Py_ssize_t i
    cdef const Place* places = mixer.tables.places + units.start[row]
    cdef weight_t total, most = 0
    cdef int32_t best = 0, wins
    for i in range(mixer.tables.width + 1):
        sums[i] = weights[i * units.pitch + row] + sums[i - places[i].back]
        total = <float>sums[i] if mixer.out_type == FLOAT32 else sums[i]
        wins = (total > most) | ((total >= most) & (places[i].target < best))
        best ^= (best ^ places[i].target) & -wins
        most = max(most, total)
    return best
