// AT_DISPATCH_* hands its first argument to ::detail::scalar_type, which once also took the result of Tensor::type().
#pragma once
namespace detail {
template <typename Type>
auto scalar_type(const Type &type) -> decltype(type.scalarType()) { return type.scalarType(); }
}
