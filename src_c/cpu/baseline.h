/* What every processor of this architecture can run. */
#include "../block.h"
#if SEPCORE_X86
#include "sse2.h"
#elif SEPCORE_NEON
#include "neon.h"
#else
#include "portable.h"
#endif
