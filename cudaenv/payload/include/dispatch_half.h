// torch has dropped this short name.
#pragma once
#define AT_DISPATCH_ALL_TYPES_AND_HALF(...) AT_DISPATCH_ALL_TYPES_AND(at::ScalarType::Half, __VA_ARGS__)
