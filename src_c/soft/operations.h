/* What soft decisions need beyond vector.h. */

/* Several vectors at a time hide the latency of each running sum and maximum. */
enum { GROUP = LANES == 8 ? 2 : 4 };
#define EACH(i) UNROLLED for (int i = 0; i < GROUP; i++)
/* Loops with much to keep would run out of AVX2's registers, and so take two. */
#define BOTH(i) UNROLLED for (int i = 0; i < 2; i++)
#define FOUR(i) UNROLLED for (int i = 0; i < 4; i++)

/* The greater and the lesser of two numbers that are not both negative. Such floats are ordered as their bits are,
 * and with AVX2 integers have ports of their own. */
#if SEPCORE_X86 && LANES == 4
INLINE floats greater_float(floats a, floats b) { return (floats)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE floats lesser_float(floats a, floats b) { return (floats)_mm256_min_epi32((__m256i)a, (__m256i)b); }
#else
#define greater_float floats_at_least
#define lesser_float floats_at_most
#endif
#define greater_double at_least
#define lesser_double at_most

/* The lesser of |v| and a bound, which is one instruction with AVX-512. A NaN in v gives the bound. */
#if SEPCORE_X86 && LANES == 8
INLINE floats size_within_float(floats v, floats bound) { return _mm512_range_ps(v, bound, 10); }
#else
INLINE floats size_within_float(floats v, floats bound) { return lesser_float((floats)((words)v & INT32_MAX), bound); }
#endif
INLINE vec size_within_double(vec v, vec bound) { return at_most(absolute_value(v), bound); }
#define unzip_double unzip
#define unzip_float unzip_narrow

/* For a small number that is not negative. A whole one may give the one below. */
#if SEPCORE_X86 && LANES == 4
INLINE floats whole_part_float(floats v) { return _mm256_floor_ps(v); }
#else
INLINE floats whole_part_float(floats v) { return __builtin_convertvector(__builtin_convertvector(v, words), floats); }
#endif
INLINE vec whole_part_double(vec v) { return (v - 0.5 + 0x1.8p52) - 0x1.8p52; }

/* The nearest integers within ±127 to four vectors. */
INLINE vec round_to_bytes(const floats *v)
{
    floats within[4];
    FOUR(i) within[i] = floats_at_most(floats_at_least(v[i], splat_float(-127)), splat_float(127));
    return (vec)chars_in_order(narrow_shorts(narrow_floats(within[0], within[1]), narrow_floats(within[2], within[3])));
}

/* The pieces of a row of results, whatever the processor's own width. */
typedef float four_floats __attribute__((vector_size(16)));
typedef float eight_floats __attribute__((vector_size(32)));
typedef double four_doubles __attribute__((vector_size(32)));

#if SEPCORE_X86 && LANES >= 4
#define fuse_four_floats _mm_fmadd_ps
#define fuse_eight_floats _mm256_fmadd_ps
#define fuse_four_doubles _mm256_fmadd_pd
#else
#define fuse_four_floats(a, b, c) ((a) * (b) + (c))
#define fuse_eight_floats fuse_four_floats
#define fuse_four_doubles fuse_four_floats
#endif
