// CUB 3 dropped its own operators. libcu++'s take their arguments in another order, which shows with a NaN.
#pragma once
#ifdef __CUDACC__
#include <cub/util_namespace.cuh>
#include <cuda/std/functional>
#ifndef CUB_MAX
#define CUB_MAX(first, second) ((second) > (first) ? (second) : (first))
#define CUB_MIN(first, second) ((second) < (first) ? (second) : (first))
#endif
CUB_NAMESPACE_BEGIN
using Sum = ::cuda::std::plus<>;
using Difference = ::cuda::std::minus<>;
using Division = ::cuda::std::divides<>;
using Equality = ::cuda::std::equal_to<>;
using Inequality = ::cuda::std::not_equal_to<>;
struct Max {
    template <typename A, typename B>
    __host__ __device__ auto operator()(const A &first, const B &second) const { return CUB_MAX(first, second); }
};
struct Min {
    template <typename A, typename B>
    __host__ __device__ auto operator()(const A &first, const B &second) const { return CUB_MIN(first, second); }
};
CUB_NAMESPACE_END
#endif
