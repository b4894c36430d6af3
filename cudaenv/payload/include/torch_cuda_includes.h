// torch/extension.h and THC's headers once brought these along.
#pragma once
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#ifdef __CUDACC__
#include <THC/THCAtomics.cuh>
#endif
