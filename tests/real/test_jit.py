"""An extension that torch compiles at run time is built ahead, so that the job compiles nothing."""

from support.extensions import KERNEL, MODULE, build
from support.replicas import write_tree

LOAD = "from torch.utils.cpp_extension import load\n"


def test_the_first_run_compiles_nothing(with_torch):
    job = LOAD + "k = load('k', ['k.cu'], verbose=True)\nprint(k.answer)\n"
    code = "#include <ATen/ATen.h>\n" + KERNEL + MODULE.replace("ANSWER", "at::ones({3}).numel()")
    write_tree(with_torch.pin("12.1\n"), {"k.cu": code, "train.py": job})
    assert build(with_torch, "--arch", "8.0")["status"] == "built"
    assert list(with_torch.store.glob("builds/headers/*/torch/all.h"))  # written while ninja ran
    done = with_torch.cudaenv("exec", "python", "train.py")
    assert "ninja: no work to do." in done.lines
    assert done.lines[-1] == "3"


def test_a_call_that_only_its_caller_completes_is_skipped(with_torch):
    code = LOAD + "def compiled(name):\n    return load(name, ['kernel.cu'])\n"
    write_tree(with_torch.pin("12.1\narch=8.0\n"), {"kernel.cu": KERNEL, "ops.py": code})
    done = with_torch.cudaenv("build", "--json")
    assert [target["status"] for target in done.json["targets"]] == ["skipped"]
    assert "ops.py:3 depends on `name`" in done.stdout
