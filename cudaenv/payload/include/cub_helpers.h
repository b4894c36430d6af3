// CUB 3 dropped its wrappers of single instructions.
#pragma once
#ifdef __CUDACC__
#include <cub/util_namespace.cuh>
CUB_NAMESPACE_BEGIN
#define CUDAENV_REGISTER(function, name) \
    __device__ inline unsigned function() { unsigned value; asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); return value; }
CUDAENV_REGISTER(LaneId, "laneid")
CUDAENV_REGISTER(WarpId, "warpid")
CUDAENV_REGISTER(LaneMaskLt, "lanemask_lt")
CUDAENV_REGISTER(LaneMaskLe, "lanemask_le")
CUDAENV_REGISTER(LaneMaskGt, "lanemask_gt")
CUDAENV_REGISTER(LaneMaskGe, "lanemask_ge")
#undef CUDAENV_REGISTER
__device__ inline void CTA_SYNC() { __syncthreads(); }
__device__ inline int CTA_SYNC_AND(int vote) { return __syncthreads_and(vote); }
__device__ inline int CTA_SYNC_OR(int vote) { return __syncthreads_or(vote); }
__device__ inline void WARP_SYNC(unsigned lanes) { __syncwarp(lanes); }
__device__ inline int WARP_ANY(int vote, unsigned lanes) { return __any_sync(lanes, vote); }
__device__ inline int WARP_ALL(int vote, unsigned lanes) { return __all_sync(lanes, vote); }
__device__ inline int WARP_BALLOT(int vote, unsigned lanes) { return __ballot_sync(lanes, vote); }
__device__ inline unsigned SHFL_IDX_SYNC(unsigned word, int lane, unsigned lanes) { return __shfl_sync(lanes, word, lane); }
__device__ inline float FMUL_RZ(float a, float b) { return __fmul_rz(a, b); }
__device__ inline float FFMA_RZ(float a, float b, float c) { return __fmaf_rz(a, b, c); }
__device__ inline void ThreadTrap() { __trap(); }
CUB_NAMESPACE_END
#endif
