// CUDA 13 dropped these older names of the runtime's calls.
#pragma once
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaThreadExit cudaDeviceReset
