// CUB 3 dropped these for libcu++'s.
#pragma once
#ifdef __CUDACC__
#include <cub/util_namespace.cuh>
#include <cuda/std/limits>
CUB_NAMESPACE_BEGIN
template <int Number>
struct Int2Type {
    enum { VALUE = Number };
};
template <typename Float>
struct FpLimits {
    static __host__ __device__ Float Max() { return ::cuda::std::numeric_limits<Float>::max(); }
    static __host__ __device__ Float Lowest() { return ::cuda::std::numeric_limits<Float>::lowest(); }
};
CUB_NAMESPACE_END
#endif
