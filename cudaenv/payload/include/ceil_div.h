// THC/THCDeviceUtils.cuh is still there, but has lost these.
#pragma once
#ifdef __CUDACC__
#define CUDAENV_ANYWHERE __attribute__((host)) __attribute__((device))
#else
#define CUDAENV_ANYWHERE
#endif
template <typename T>
CUDAENV_ANYWHERE inline T THCCeilDiv(T a, T b) { return (a + b - 1) / b; }
template <typename T>
CUDAENV_ANYWHERE inline T THCRoundUp(T a, T b) { return THCCeilDiv(a, b) * b; }
