#include <ATen/cuda/CUDAContext.h>

__global__ void twice_kernel(float *values, long count) {
    long index = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (index < count) values[index] *= 2;
}

void twice_on_gpu(float *values, long count) {
    twice_kernel<<<(count + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(values, count);
}

int nvcc_version() { return __CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10; }
int nvcc_gcc() { return __GNUC__; }
