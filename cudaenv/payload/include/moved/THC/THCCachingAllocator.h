#include <c10/cuda/CUDACachingAllocator.h>
