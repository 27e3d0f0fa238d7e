/* From the ranks of a tile to its results: as *planes*, which each hold one byte of every row's number, or as picks. */

static const uint8_t ZEROS[SEPCORE_MOST_TILE] __attribute__((aligned(SEPCORE_CACHE_LINE))) = {0};

#define ADD_ENTRIES(n_entries) \
    for (ptrdiff_t row = 0; row < n_rows; row += CHAR_LANES) { \
        const chars entry = look_up_chars(table, n_entries, (chars)load(index + row)); \
        store(after + row, (vec)((unsigned_chars)load(before + row) + (unsigned_chars)entry)); \
    }

/* after = before + table[index], modulo 256. */
APART void add_entries(const uint8_t *restrict table, int n_entries, ptrdiff_t n_rows, const uint8_t *index,
                       const uint8_t *before, uint8_t *after)
{
#ifdef NO_LOOK_UP
    (void)n_entries;
#pragma GCC unroll 4
    for (ptrdiff_t row = 0; row < n_rows; row++)
        after[row] = (uint8_t)(before[row] + table[index[row]]);
#else
    switch ((n_entries - 1) / 16) {
    case 0: ADD_ENTRIES(16); break;
    case 1: ADD_ENTRIES(32); break;
    case 2: case 3: ADD_ENTRIES(64); break;
    default: ADD_ENTRIES(256);
    }
#endif
}

/* Adds an axis to the picks, from `ranks` or, for buckets, from `wide_ranks`. */
APART void add_to_picks(const sepcore_filter_axis *axis, int is_first, ptrdiff_t n_rows, const uint8_t *ranks,
                        const int32_t *wide_ranks, int32_t *picks)
{
    const int32_t multiplier = axis->multiplier, lowest = axis->lowest_rank, mask = axis->mask;
    const int in_bytes = axis->ranking != SEPCORE_BUCKETS;
    for (ptrdiff_t row = 0; row < n_rows; row += FLOAT_LANES) {
        const words rank = in_bytes ? load_integers((const char *)ranks + row, SEPCORE_UINT8)
                                    : (words)load(wide_ranks + row);
        const words term = (rank + lowest) & mask;
        store(picks + row, (vec)(is_first ? term : (words)load(picks + row) * multiplier + term));
    }
}

#define JOIN_PLANES(type) \
    for (ptrdiff_t row = 0; row < n_rows; row++) { \
        const type item = (type)(uint16_t)(low[row] | high[row] << 8); \
        memcpy(out + row * (ptrdiff_t)sizeof item, &item, sizeof item); \
    }

/* Writes the numbers as items of 1, 2, 4 or 8 bytes. */
APART void join_planes(const uint8_t *restrict low, const uint8_t *restrict high, ptrdiff_t n_rows,
                       ptrdiff_t item_size, char *restrict out)
{
    switch (item_size) {
    case 1: memcpy(out, low, (size_t)n_rows); break;
    case 2: JOIN_PLANES(uint16_t); break;
    case 4: JOIN_PLANES(uint32_t); break;
    default: JOIN_PLANES(uint64_t);
    }
}

/* Adds each row's start to a plane whose numbers are under `n_numbers`, and returns the new bound. If they would not
 * fit a byte, it only returns 0. */
APART int32_t add_starts(uint8_t *restrict plane, ptrdiff_t n_rows, int32_t n_numbers, const int32_t *restrict starts)
{
    int32_t most = 0;
    for (ptrdiff_t row = 0; row < n_rows; row++)
        most = starts[row] > most ? starts[row] : most;
    if (most + n_numbers > SEPCORE_BYTE_RANKS)
        return 0;
    for (ptrdiff_t row = 0; row < n_rows; row++)
        plane[row] += (uint8_t)starts[row];
    return most + n_numbers;
}

/* An increment waits for the last one at the same place, so a few numbers are counted by a pass of comparisons each. */
INLINE void count_by_comparing(const uint8_t *plane, ptrdiff_t n_rows, int32_t n_numbers, int64_t *counts,
                               sepcore_stream ahead)
{
    for (int number = 0; number < n_numbers; number++) {
        unsigned_chars found = {0};
        int total = 0;
        sepcore_prefetch(&ahead, n_rows / n_numbers);
        for (ptrdiff_t row = 0; row < n_rows; row += CHAR_LANES)
            found -= (unsigned_chars)((unsigned_chars)load(plane + row) == (uint8_t)number);
        /* The product adds up each four shorts in its top one. */
        const unsigned_bits pairs = (unsigned_bits)(((unsigned_shorts)found & 255) + ((unsigned_shorts)found >> 8));
        for (int lane = 0; lane < LANES; lane++)
            total += (int)(pairs[lane] * 0x0001000100010001 >> 48);
        counts[number] += total;
    }
}

/* One load serves several numbers of `width` bits. */
INLINE void count_by_adding(const uint8_t *numbers, ptrdiff_t n_rows, int64_t *counts, sepcore_stream ahead,
                            const int width)
{
    for (ptrdiff_t row = 0; row < n_rows; row += 16) {
        prefetch_lines(&ahead, 16, CACHE_LINE);
        UNROLLED for (int i = 0; i < 16; i += 32 / width) {
            uint32_t word;
            memcpy(&word, numbers + (row + i) * width / 8, sizeof word);
            UNROLLED for (int shift = 0; shift < 32; shift += width)
                counts[word >> shift & ((1 << width) - 1)]++;
        }
    }
}

/* Adds up numbers under `n_numbers`, which take a byte each if they all fit one, and otherwise two. */
APART void count_numbers(const uint8_t *numbers, ptrdiff_t n_rows, int32_t n_numbers, int64_t *counts,
                         sepcore_stream ahead)
{
    enum { FEW_NUMBERS = 16 };
    const ptrdiff_t whole = n_rows & -CHAR_LANES;
    if (n_numbers <= FEW_NUMBERS)
        count_by_comparing(numbers, whole, n_numbers, counts, ahead);
    else if (n_numbers <= SEPCORE_BYTE_RANKS)
        count_by_adding(numbers, whole, counts, ahead, 8);
    else
        count_by_adding(numbers, whole, counts, ahead, 16);
    for (ptrdiff_t row = whole; row < n_rows; row++) {
        uint16_t wide;
        memcpy(&wide, numbers + 2 * row * (n_numbers > SEPCORE_BYTE_RANKS), sizeof wide);
        counts[n_numbers > SEPCORE_BYTE_RANKS ? wide : numbers[row]]++;
    }
}
