// CUB 3 dropped its own operators for those of libcu++.
#pragma once
#ifdef __CUDACC__
#include <cub/util_namespace.cuh>
#include <cuda/functional>
#include <cuda/std/functional>
CUB_NAMESPACE_BEGIN
using Sum = ::cuda::std::plus<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;
using Equality = ::cuda::std::equal_to<>;
CUB_NAMESPACE_END
#endif
