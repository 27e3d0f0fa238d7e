/* Names for doubles or for floats, as PRECISE says, so that one text serves both. It may be included again. */
#undef NAME
#undef real
#undef reals
#undef real_bits
#undef REAL_LANES
#undef FRACTION_BITS
#undef BIAS
#undef ROUNDER
#undef FUSED
#undef AT_LEAST
#undef AT_MOST
#undef LOAD_DOUBLES
#undef LOW_WORDS

#if PRECISE
#define NAME(name) name##_double
#define real double
#define reals vec
#define real_bits unsigned_bits
#define REAL_LANES LANES
#define FRACTION_BITS 52
#define BIAS 1023
#define FUSED multiply_add
#define AT_LEAST at_least
#define AT_MOST at_most
#define LOAD_DOUBLES load
#define LOW_WORDS(v) low_halves((vec)(v))
#else
#define NAME(name) name##_float
#define real float
#define reals floats
#define real_bits unsigned_words
#define REAL_LANES FLOAT_LANES
#define FRACTION_BITS 23
#define BIAS 127
#define FUSED multiply_add_floats
#define AT_LEAST floats_at_least
#define AT_MOST floats_at_most
#define LOAD_DOUBLES(at) load_doubles((const char *)(at))
#define LOW_WORDS(v) (words)(v)
#endif

/* Adding this rounds to an integer n and leaves n + BIAS, the exponent field of 2^n, in the low bits. */
#define ROUNDER ((real)(3ULL << (FRACTION_BITS - 1)) + BIAS)
#define ALL(value) ((real)(value) - (reals){0})
#define SIZE(v) ((reals)((real_bits)(v) & ~(real_bits)ALL(-0.0)))
