#include "../block.h"
#if SEPCORE_X86
#include "../cpu/avx2.h"
#include "all.h"
#endif
