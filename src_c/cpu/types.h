/* The vector types, all as wide as the LANES doubles that a processor's file names before it includes this. */
#include <string.h>

#include "../block.h"

#define INLINE TARGET static inline __attribute__((always_inline))
/* A function whose loops get the registers to themselves, and are compiled only once. */
#define APART TARGET static __attribute__((noinline, unused))
#define UNROLLED _Pragma("GCC unroll 16")
#define VECTOR __attribute__((vector_size(8 * LANES)))

enum { FLOAT_LANES = 2 * LANES, SHORT_LANES = 4 * LANES, CHAR_LANES = 8 * LANES };

typedef double vec VECTOR;
typedef int64_t bits VECTOR;
typedef uint64_t unsigned_bits VECTOR;
typedef float floats VECTOR;
typedef int32_t words VECTOR;
typedef uint32_t unsigned_words VECTOR;
typedef int16_t shorts VECTOR;
typedef uint16_t unsigned_shorts VECTOR;
typedef int8_t chars VECTOR;
typedef uint8_t unsigned_chars VECTOR;
/* One for each double of a `vec`. */
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
