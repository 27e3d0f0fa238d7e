/* The floating-point mode, which some libraries change for the whole thread. */
#include <fenv.h>

/* There is no standard way to ask about flush-to-zero, and on x86 `fegetround` sees only the x87 unit. So try them:
 * flushing loses the product, and every other rounding moves one of the sums. */
static inline int sepcore_mode_is_default(void)
{
    static volatile float least = 0x1p-149f, small = 0x1p-30f, two = 2;
    return least * two != 0 && two + small == two - small && fegetround() == FE_TONEAREST;
}
