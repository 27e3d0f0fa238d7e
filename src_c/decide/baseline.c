#include "../cpu/baseline.h"
#include "set.h"
