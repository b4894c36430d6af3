// Says which CUDA and gcc built it. With a GPU, also adds up 0 to 63 on it.
#include <cstdio>

__global__ void add_up(int *total) { atomicAdd(total, threadIdx.x); }

int main() {
    int runtime = CUDART_VERSION;
    std::printf("nvcc %d.%d, runtime %d.%d, gcc %d\n", __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, runtime / 1000,
                runtime % 1000 / 10, __GNUC__);

    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
        std::printf("no GPU here, so the kernel was compiled but not run\n");
        return 0;
    }
    int *total;
    cudaMallocManaged(&total, sizeof *total);
    *total = 0;
    add_up<<<1, 64>>>(total);
    cudaError_t status = cudaGetLastError();
    if (status == cudaSuccess) status = cudaDeviceSynchronize();
    std::printf("the GPU says %d (%s)\n", *total, cudaGetErrorString(status));
    return *total == 2016 ? 0 : 1;
}
