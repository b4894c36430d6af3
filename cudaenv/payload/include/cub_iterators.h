// CUB 3 dropped its iterators for Thrust's, which are built from the same arguments.
#pragma once
#ifdef __CUDACC__
#include <cstddef>
#include <cub/util_namespace.cuh>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
CUB_NAMESPACE_BEGIN
template <typename Value, typename Offset = std::ptrdiff_t>
using ConstantInputIterator = THRUST_NS_QUALIFIER::constant_iterator<Value>;
template <typename Value, typename Offset = std::ptrdiff_t>
using CountingInputIterator = THRUST_NS_QUALIFIER::counting_iterator<Value>;
template <typename Value, typename Function, typename Input, typename Offset = std::ptrdiff_t>
using TransformInputIterator = THRUST_NS_QUALIFIER::transform_iterator<Function, Input, Value, Value>;
CUB_NAMESPACE_END
#endif
