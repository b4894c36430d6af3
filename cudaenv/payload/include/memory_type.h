// CUDA 11 dropped cudaPointerAttributes::memoryType for `type`.
#pragma once
#include <cuda.h>
#include <cuda_runtime_api.h>
#define memoryType type
