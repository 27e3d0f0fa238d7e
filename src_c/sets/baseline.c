#include "../cpu/baseline.h"
#include "all.h"
