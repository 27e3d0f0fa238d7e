/* Which sets of primitives this processor can run. */
#include "primitives.h"

extern const sepcore_primitives sepcore_baseline, sepcore_avx2, sepcore_avx512;

const sepcore_primitives *sepcore_supported(int position)
{
    const sepcore_primitives *sets[3];
    int count = 0;
#if SEPCORE_X86
    /* These checks also ask whether the operating system saves the wide registers. */
    const int has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const int has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                           __builtin_cpu_supports("avx512vbmi");
    /* VBMI2 is not used. It rules out Intel's cores before Ice Lake, whose clock drops sharply for AVX-512. */
    if (has_avx2 && has_avx512 && __builtin_cpu_supports("avx512vbmi2"))
        sets[count++] = &sepcore_avx512;
    if (has_avx2)
        sets[count++] = &sepcore_avx2;
#endif
    sets[count++] = &sepcore_baseline;
    return position < count ? sets[position] : NULL;
}
