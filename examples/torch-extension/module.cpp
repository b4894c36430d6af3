// twice.run(t.data_ptr(), t.numel()) doubles a float tensor on the GPU. twice.built_with() names the compilers.
#include <ATen/cuda/CUDAContext.h>
#include <pybind11/pybind11.h>

void twice_on_gpu(float *values, long count);
int nvcc_version();
int nvcc_gcc();

PYBIND11_MODULE(twice, module) {
    module.def("run", [](size_t address, long count) { twice_on_gpu(reinterpret_cast<float *>(address), count); });
    module.def("built_with", [] { return pybind11::make_tuple(nvcc_version(), nvcc_gcc(), CUDART_VERSION, __GNUC__); });
}
