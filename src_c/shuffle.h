/* Moves between lanes, for any LANES. With constant indices each is one or two instructions. */
#ifndef SEPCORE_SHUFFLE_H
#define SEPCORE_SHUFFLE_H

#if LANES == 2
#define DOUBLE_LANE_NUMBERS ((bits){0, 1})
#define FLOAT_LANE_NUMBERS ((words){0, 1, 2, 3})
#elif LANES == 4
#define DOUBLE_LANE_NUMBERS ((bits){0, 1, 2, 3})
#define FLOAT_LANE_NUMBERS ((words){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define DOUBLE_LANE_NUMBERS ((bits){0, 1, 2, 3, 4, 5, 6, 7})
#define FLOAT_LANE_NUMBERS ((words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#endif

/* Lane i of the result is lane from[i] of u followed by v. Clang has no such builtin, but recognises the loop. */
#ifdef __clang__
#define SHUFFLED(u, v, from) \
    ({ \
        enum { N = sizeof(u) / sizeof((u)[0]) }; \
        const __typeof__(u) first_ = (u), second_ = (v); \
        const __typeof__(from) from_ = (from); \
        __typeof__((u) + (u)) found_ = first_; \
        UNROLLED for (int i_ = 0; i_ < N; i_++) \
            found_[i_] = from_[i_] & N ? second_[from_[i_] & (N - 1)] : first_[from_[i_] & (N - 1)]; \
        found_; \
    })
#else
#define SHUFFLED __builtin_shuffle
#endif

/* Swaps the odd stretches of `span` lanes in u with the even ones in v: one step of a transposition. */
INLINE void exchange(vec *u, vec *v, int span)
{
    const bits lane = DOUBLE_LANE_NUMBERS, from = lane + ((bits)((lane & span) != 0) & (LANES - span));
    const vec low = SHUFFLED(*u, *v, from), high = SHUFFLED(*u, *v, from + span);
    *u = low, *v = high;
}

/* Within each 16 bytes, floats from u and v by turns: u gets the first halves and v the second. */
INLINE void interleave(vec *u, vec *v)
{
    const words lane = FLOAT_LANE_NUMBERS, from = (lane & ~3) + ((lane & 3) >> 1) + (lane & 1) * FLOAT_LANES;
    const floats first = (floats)*u, second = (floats)*v;
    *u = (vec)SHUFFLED(first, second, from);
    *v = (vec)SHUFFLED(first, second, from + 2);
}

#endif
