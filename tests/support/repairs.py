"""For each repair of a compiler's call: code that needs it, the toolkit, and the command."""

from support.machine import write

CPP = "g++ -std=c++17 -fsyntax-only -xc++ $TORCH k.cu"
CUDA = "nvcc -std=c++17 -c $TORCH k.cu"
WITH_TORCH_2_3 = {
    "cxx-standard": ("#include <c10/util/C++17.h>", "12.1", f"{CUDA.replace('17', '14')} -Xcompiler -std=c++11"),
    "targets": ("", "12.1", f"{CUDA} -gencode arch=compute_30,code=sm_30"),
    "host-compiler": ("", "12.1", "nvcc -ccbin=$(which gcc-3) -c k.cu && nvcc -ccbin /opt/gcc-3/g++ -c k.cu"),
    "renamed-macros": ('#include <c10/util/Exception.h>\nvoid f() { AT_CHECK(1, "a", 2); }', "12.1", CPP),
    "comparison-checks": ("#include <c10/util/Logging.h>\nvoid f() { CHECK_EQ(1, 1); DCHECK_LT(1, 2); }", "12.1", CPP),
    "moved-headers": ("#include <ATen/cuda/CUDAGuard.h>\nvoid f() { c10::cuda::CUDAGuard guard(0); }", "12.1", CPP),
    "thc-headers": ('#include "THC.h"\nvoid f() { THCudaCheck(cudaGetLastError()); }', "12.1", CPP),
    "thc-calls": ('void f() { THArgCheck(1, 1, "a"); THCudaCheck(cudaGetLastError()); }', "12.1", CPP),
    "thc-ceil-div": ("int f() { return THCCeilDiv(3, 2); }", "12.1", CPP),
    "torch-includes": ("#include <c10/core/Device.h>\nvoid f() { c10::cuda::CUDAGuard guard(0); }", "12.1", CPP),
    "standard-includes": ("__global__ void f(float *x) { *x = FLT_MAX; }", "12.1", CUDA),
    "thrust-includes": ("#include <thrust/pair.h>\nvoid f(int *x) { thrust::sort(x, x + 2); }", "12.1", CUDA),
    "renamed-runtime": ("void f() { cudaThreadSynchronize(); }", "13.0", CUDA),
    "cub-operators": ("#include <cub/thread/thread_operators.cuh>\nint f() { return cub::Sum()(1, 2); }", "13.0", CUDA),
    "cub-helpers": ("#include <cub/util_ptx.cuh>\n__global__ void f(int *x) { *x = cub::LaneId(); }", "13.0", CUDA),
    "cub-types": (
        "#include <cub/util_type.cuh>\nfloat x = cub::FpLimits<float>::Lowest() + cub::Int2Type<2>::VALUE;",
        "13.0",
        CUDA,
    ),
    "texture-headers": ("#include <texture_fetch_functions.h>\ncudaTextureObject_t texture;", "13.0", CUDA),
    "cub-iterators": (
        "#include <cub/iterator/counting_input_iterator.cuh>\nint x = cub::CountingInputIterator<int>(3)[1];",
        "13.0",
        CUDA,
    ),
    "thrust-functors": (
        "#include <thrust/functional.h>\nstruct F : thrust::unary_function<int, int> {};",
        "13.0",
        CUDA,
    ),
    "nvtx-header": ("#include <nvToolsExt.h>\nvoid f() { nvtxRangePop(); }", "13.0", CUDA),
    "memory-type": ("bool f(cudaPointerAttributes a) { return a.memoryType == cudaMemoryTypeDevice; }", "12.1", CUDA),
    "warp-sync": ("__global__ void f(int *x) { *x = __shfl_down(*x, 1) + __any(*x); }", "12.1", f"{CUDA} -arch=sm_80"),
    "kernel-templates": (
        "#ifdef DEFINES\ntemplate <int> __global__ void f() {}\ntemplate __global__ void f<1>();\n#else\n"
        "template <int> __global__ void f();\nint main() { f<1><<<1, 1>>>(); }\n#endif",
        "13.0",
        "nvcc -DDEFINES -c k.cu -o a.o && nvcc -c k.cu -o b.o && nvcc a.o b.o",
    ),
}
_DISPATCH = '#include <ATen/ATen.h>\nvoid f(at::Tensor x) { AT_DISPATCH_FLOATING_TYPES(x.type(), "f", [] {}); }'
_HALF = '#include <ATen/Dispatch.h>\nvoid f() { AT_DISPATCH_ALL_TYPES_AND_HALF(at::kHalf, "f", [] {}); }'
WITH_TORCH_2_6 = {
    "dispatch-type": (_DISPATCH, "13.0", CPP.replace("17", "20")),
    "dispatch-half": (_HALF, "13.0", CPP.replace("17", "20")),
}


def is_needed_and_enough(machine, environment, name, case):
    code, cuda, command = case
    write(machine.project / "k.cu", code + "\n")
    torch = next(environment.glob("lib/*/site-packages/torch/include"))
    script = f'TORCH="-I{torch} -I$CUDA_HOME/include"; {command}'
    journal = write(machine.folder / "journal", "")
    assert machine.cudaenv("exec", "sh", "-c", script, cwd=machine.pin(cuda), code=None).returncode
    options = {"cwd": machine.pin(f"{cuda}\nrepair=on"), "env": {"_CUDAENV_JOURNAL": journal}}
    assert "cudaenv: repaired " in machine.cudaenv("exec", "sh", "-c", script, **options).stderr
    assert {line.split("\t")[0] for line in journal.read_text().splitlines()} == {name}
