/* Which sets of primitives this processor can run. */
#include "primitives.h"

extern const sepcore_primitives sepcore_baseline, sepcore_avx2;

const sepcore_primitives *sepcore_supported(int position)
{
    const sepcore_primitives *sets[2];
    int count = 0;
#if defined(__x86_64__)
    /* These checks also ask whether the operating system saves the wide registers. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        sets[count++] = &sepcore_avx2;
#endif
    sets[count++] = &sepcore_baseline;
    return position < count ? sets[position] : NULL;
}
