/* Which sets of primitives this processor can run. */
#include "decide/primitives.h"
#include "network/primitives.h"
#include "soft/primitives.h"

#define DEFINE_SET(set) \
    extern const sepcore_decide_primitives sepcore_decide_##set; \
    extern const sepcore_network_primitives sepcore_network_##set; \
    extern const sepcore_soft_primitives sepcore_soft_##set; \
    static const sepcore_set sepcore_##set = {#set, &sepcore_decide_##set, &sepcore_network_##set, &sepcore_soft_##set}

DEFINE_SET(baseline);
#if SEPCORE_X86
DEFINE_SET(avx2);
DEFINE_SET(avx512);
#endif

const sepcore_set *sepcore_supported(int position)
{
    const sepcore_set *sets[3];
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
