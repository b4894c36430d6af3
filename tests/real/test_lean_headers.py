"""Code that is given only some of torch's headers does what it does with all of them."""

from pathlib import Path

from support.extensions import build, extension, imported
from support.replicas import write_tree

LEAN = """#include <pybind11/pybind11.h>
#include <torch/extension.h>
struct Twice : torch::autograd::Function<Twice> {
    static torch::Tensor forward(torch::autograd::AutogradContext *, torch::Tensor x) { return x * 2; }
    static torch::autograd::tensor_list backward(torch::autograd::AutogradContext *, torch::autograd::tensor_list g) {
        return {g[0] * 7};
    }
};
int64_t outputs();
TORCH_LIBRARY(own, m) { m.def("twice", [](torch::Tensor x) { return Twice::apply(x); }); }
PYBIND11_MODULE(k, m) {
    m.def("leaf", [] { return torch::ones({1}, torch::requires_grad()); });
    m.def("half", [] { return abs(-0.5); });
    m.def("outputs", &outputs);
}
"""
WHOLE = "#include <torch/torch.h>\nint64_t outputs() { return torch::nn::Linear(2, 3)->weight.size(0); }\n"
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extension = CUDAExtension("k", ["lean.cpp", "whole.cpp", "k.cu"], extra_compile_args={"cxx": ["-O0"], "nvcc": []})
setup(name="k", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


def test_autograd_factories_libraries_overloads_and_nn_behave_as_before(with_torch):
    files = {"lean.cpp": LEAN, "whole.cpp": WHOLE, "k.cu": "__global__ void f() {}\n", "setup.py": SETUP}
    write_tree(with_torch.pin("12.1\narch=8.0\n"), files)
    assert "needs more than lean headers" not in Path(build(with_torch)["log"]).read_text()
    assert list(with_torch.store.glob("builds/headers/*/torch/all.h"))
    first = "import torch, k; x = k.leaf(); torch.ops.own.twice(x).backward()"
    assert imported(with_torch, "x.grad.item(), k.half(), k.outputs()", first=first) == "7.0 0.5 3"


def test_host_files_share_a_precompiled_header(with_torch):
    names = [f"f{number}" for number in range(6)]
    code = "#include <ATen/ATen.h>\nint NAME(at::Tensor x) { return x.dim(); }\n"
    files = {f"{name}.cpp": code.replace("NAME", name) for name in names}
    script = SETUP.replace('"lean.cpp", "whole.cpp"', repr(list(files))[1:-1]).replace('"-O0"', '"-O0", "-H"')
    write_tree(extension(with_torch.pin("12.1\narch=8.0\n")), files | {"setup.py": script})
    log = Path(build(with_torch)["log"]).read_text()
    (header,) = with_torch.store.glob("builds/precompiled/*/torch.h.gch")
    assert log.count(f"! {header}") == len(names)  # as gcc marks one that it has used
