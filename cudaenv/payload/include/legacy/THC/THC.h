// Stands in for what extensions used of THC: error checks, the current stream, the caching allocator and BLAS.
#pragma once
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Exceptions.h>
#include <TH/TH.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include "../../ceil_div.h"
#include "../../thc_calls.h"

struct THCState;  // nothing needs it any more, so code only passes it around

// torch's own lazyInitCUDA no longer returns the state. Its header has been read by now.
namespace cudaenv_th {
inline THCState *initialized() { return at::empty({0}, at::kCUDA), nullptr; }
}
#define lazyInitCUDA() hasCUDA() ? ::cudaenv_th::initialized() : nullptr

#define THCudaCheck(call) AT_CUDA_CHECK(call)
#define THCudaMalloc(state, bytes) c10::cuda::CUDACachingAllocator::raw_alloc(bytes)
#define THCudaFree(state, memory) c10::cuda::CUDACachingAllocator::raw_delete(memory)
