/* What soft decisions need beyond vector.h. */

/* Several vectors at a time hide the latency of each running sum and maximum. */
enum { GROUP = LANES == 8 ? 2 : 4 };
#define EACH(i) UNROLLED for (int i = 0; i < GROUP; i++)
/* Loops with much to keep would run out of AVX2's registers, and so take two. */
#define BOTH(i) UNROLLED for (int i = 0; i < 2; i++)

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
#if SEPCORE_X86 && LANES == 4
    __m256i whole[4];
    UNROLLED for (int i = 0; i < 4; i++)
        whole[i] = _mm256_cvtps_epi32(lesser_float(v[i], splat_float(127)));
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
    bytes = _mm256_max_epi8(bytes, _mm256_set1_epi8(-127));
    return (vec)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#else
    typedef int8_t half __attribute__((vector_size(SHORT_LANES)));
    union {
        half halves[2];
        vec whole;
    } bytes;
    floats within[4];
    UNROLLED for (int i = 0; i < 4; i++)
        within[i] = floats_at_most(floats_at_least(v[i], splat_float(-127)), splat_float(127));
    UNROLLED for (int i = 0; i < 2; i++)
        bytes.halves[i] = __builtin_convertvector(round_to_shorts(within[2 * i], within[2 * i + 1]), half);
    return bytes.whole;
#endif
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

#ifdef __clang__
#define SHUFFLE_FOUR(u, v, ...) __builtin_shufflevector(u, v, __VA_ARGS__)
#else
#define SHUFFLE_FOUR(u, v, ...) __builtin_shuffle(u, v, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif
