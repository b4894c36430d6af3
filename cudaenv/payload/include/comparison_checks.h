// torch has put TORCH_ before the names of these checks.
#pragma once
#include <c10/util/Logging.h>
#define CHECK_EQ TORCH_CHECK_EQ
#define CHECK_NE TORCH_CHECK_NE
#define CHECK_LE TORCH_CHECK_LE
#define CHECK_LT TORCH_CHECK_LT
#define CHECK_GE TORCH_CHECK_GE
#define CHECK_GT TORCH_CHECK_GT
