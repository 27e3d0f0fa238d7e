/* Every family's primitives for one processor. They are compiled together, since its intrinsics are slow to parse. */
#include "../decide/set.h"
#include "../network/set.h"
#include "../soft/set.h"
