#include "../../../cub_iterators.h"
