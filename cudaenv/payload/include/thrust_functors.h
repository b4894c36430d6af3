// Thrust 3 dropped the bases that only named a functor's types.
#pragma once
#include <thrust/detail/config.h>
THRUST_NAMESPACE_BEGIN
template <typename Argument, typename Result>
struct unary_function {
    using argument_type = Argument;
    using result_type = Result;
};
template <typename First, typename Second, typename Result>
struct binary_function {
    using first_argument_type = First;
    using second_argument_type = Second;
    using result_type = Result;
};
template <typename Value>
struct identity {
    _CCCL_HOST_DEVICE Value operator()(const Value &value) const { return value; }
};
THRUST_NAMESPACE_END
