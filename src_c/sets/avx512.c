#include "../block.h"
#if SEPCORE_X86
#include "../cpu/avx512.h"
#include "all.h"
#endif
