"""Each fault is made for real. The first line of `explain`'s fix is run as printed, and must cure it."""

import pytest
from support.extensions import commit, extension
from support.machine import write
from support.real import UV, activated, dated, environment_over, python_environment
from support.replicas import write_tree
from support.terminal import answering_yes

MAIN = "\nif __name__ == '__main__':\n    print('it runs')\n"


def fix_for(machine, command, reason):
    log = machine.run("bash", "-c", f"({command}) 2>&1", code=None)
    assert log.returncode != 0, log.stdout
    verdict = machine.cudaenv("explain", "--json", stdin=log.stdout).json
    assert verdict["reason"] == reason, (verdict, log.stdout[-2000:])
    return verdict["fix"].splitlines()[0]


def is_cured(machine, fix, proof="python train.py"):
    answering_yes(machine, fix)
    return machine.sh(proof).lines[-1] == "it runs"


@pytest.mark.parametrize(
    ("installed", "code", "reason", "fix"),
    [
        ("", "import yaml", "dependency-missing", "pip install pyyaml"),
        ("numpy", "import numpy; numpy.float", "dependency-drift", "pip install 'numpy<1.24'"),
        ("", "import pkg_resources", "dependency-drift", "pip install 'setuptools<82'"),
        (
            "six",
            "import six\nassert six.__version__ < '1.16', 'Please install six>=1.12, <=1.15.0.'",
            "dependency-drift",
            "pip install 'six>=1.12,<=1.15.0'",
        ),
    ],
)
def test_a_package_that_is_missing_or_has_moved_on(plain, installed, code, reason, fix):
    plain.sh(f"{UV} venv -q --clear --seed --system-certs -p /usr/bin/python3 $VIRTUAL_ENV")
    plain.sh(f"pip install -q --upgrade setuptools {installed}")
    write(plain.project / "train.py", code + MAIN)
    assert fix_for(plain, "python train.py", reason) == fix
    assert is_cured(plain, fix)


def test_a_package_that_has_lost_its_files(plain):
    plain.sh(f"{UV} venv -q --clear --seed --system-certs -p /usr/bin/python3 $VIRTUAL_ENV")
    plain.sh("pip install -q termcolor==2.4.0 && rm $VIRTUAL_ENV/lib/*/site-packages/termcolor/__init__.py")
    write(plain.project / "train.py", "from termcolor import colored" + MAIN)
    fix = fix_for(plain, "python train.py", "dependency-missing")
    assert fix.endswith("termcolor==2.4.0") and is_cured(plain, fix)


def test_the_projects_own_extension_that_was_never_built(plain):
    extension(plain.project / "models/ops")
    write(plain.project / "train.py", "import k" + MAIN)
    assert (fix := fix_for(plain, "python train.py", "extension-not-built")) == "cudaenv build ./models/ops"
    assert is_cured(plain, fix)


def test_the_projects_own_c_extensions_with_no_gpu_code_and_no_name(plain):
    for name in ("near", "far"):
        module = f'static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};\n'
        module += f"PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&definition); }}\n"
        script = f"from distutils.core import setup, Extension\nsetup(ext_modules=[Extension('{name}', ['a.c'])])\n"
        write_tree(plain.project / f"c_{name}", {"setup.py": script, "a.c": "#include <Python.h>\n" + module})
    write(plain.project / "train.py", "import c_near.near, c_far.far" + MAIN)
    assert (fix := fix_for(plain, "python train.py", "extension-not-built")) == "cudaenv build ./c_near"
    assert not is_cured(plain, fix, "python train.py || echo c_far is left")
    assert is_cured(plain, "cudaenv build")


def test_the_projects_own_module_that_is_not_on_the_path(plain):
    write_tree(plain.project, {"lib/datasets_of_ours.py": "", "tools/train.py": "import datasets_of_ours" + MAIN})
    assert plain.sh(fix_for(plain, "python tools/train.py", "dependency-missing")).lines == ["it runs"]


def test_an_installed_package_that_hides_the_projects_own(plain, tmp_path):
    write(tmp_path / "installed/datasets/__init__.py", "")
    plain.sh(f"echo {tmp_path}/installed > $(echo $VIRTUAL_ENV/lib/*/site-packages)/installed.pth")
    write_tree(plain.project, {"datasets/faces.py": "", "train.py": "import datasets.faces" + MAIN})
    assert plain.sh(fix_for(plain, "python train.py", "dependency-drift")).lines == ["it runs"]


@pytest.mark.parametrize("as_url", [True, False])
def test_a_local_folder_is_named_as_a_folder(with_torch, as_url):
    with_torch.pin("12.1\narch=8.0\n")
    folder = extension(with_torch.folder / "some ops", before="import torch")
    word = folder.as_uri() if as_url else "'../some ops'"
    fix = fix_for(with_torch, f"pip install --use-pep517 {word}", "build-isolation")
    assert is_cured(with_torch, fix, "python -c \"import k; print('it runs')\"")


def test_an_empty_submodule_and_an_environment_that_is_not_ours(own_root):
    theirs = commit(own_root, write(own_root.folder / "maths/tensors.py", "").parent)
    files = {"train.py": "from third_party.maths import tensors" + MAIN, ".gitignore": ".venv\n"}
    machine = dated(own_root, files, "2024-03-01")
    machine.sh(f"git submodule -q add {theirs.as_uri()} third_party/maths && git commit -qm b")
    machine.sh("git submodule -q deinit --all; /usr/bin/python3 -m venv --without-pip .venv")
    fix = fix_for(machine, ".venv/bin/python train.py", "submodule-missing")
    assert is_cured(machine, fix, "cudaenv run python train.py")
    assert (machine.project / ".venv-before/pyvenv.cfg").exists()


def test_a_fix_reaches_an_environment_that_is_not_activated(own_root):
    machine = dated(own_root, {"requirements.txt": "six\n", "train.py": MAIN}, "2024-03-01")
    machine.cudaenv("setup", "--yes")
    write(machine.project / "train.py", "import termcolor" + MAIN)
    fix = fix_for(machine, "cudaenv run python train.py", "dependency-missing")
    assert is_cured(machine, fix, "cudaenv run python train.py")


def test_a_missing_program_needs_no_root(own_root):
    code = "import subprocess\nNAME = 'sox'\nsubprocess.run([NAME, '--version'])"
    machine = dated(own_root, {"requirements.txt": "six\n", "train.py": code + MAIN}, "2024-03-01")
    fix = fix_for(machine, "PATH=/nowhere /usr/bin/python3 train.py", "system-library-missing")
    assert is_cured(machine, fix, "cudaenv run sh -c 'PATH=$VIRTUAL_ENV/bin python train.py'")


def test_a_missing_shared_library_needs_no_root(own_root):
    """No Debian machine has turbojpeg unasked. A wheel names it by its soname, and ctypes by its stem."""
    loads = "import ctypes.util\nctypes.CDLL('libturbojpeg.so.0')\nassert ctypes.util.find_library('turbojpeg')"
    machine = dated(own_root, {"requirements.txt": "six\n", "train.py": loads + MAIN}, "2024-03-01")
    fix = fix_for(machine, "/usr/bin/python3 train.py", "system-library-missing")
    assert is_cured(machine, fix, ".venv/bin/python train.py")
    write_tree(machine.project, {"train.py": "import images" + MAIN, "images.py": loads})
    assert "the imports need libturbojpeg.so.0" in machine.cudaenv("setup", "--yes", "--fresh").stderr
    assert machine.sh(".venv/bin/python train.py").lines == ["it runs"]


def test_a_missing_system_header_needs_no_root(plain):
    files = {"train.py": "import k" + MAIN, "requirements.txt": "six\n"}
    extension(plain.project, code="#include <google/dense_hash_map>\n__global__ void f() {}\n")
    machine = dated(plain, files, "2024-03-01")
    fix = fix_for(machine, "cudaenv exec pip install -v --no-build-isolation .", "system-library-missing")
    assert is_cured(machine, fix, "cudaenv run python train.py")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("constexpr int one(int x) { return x; }\n__global__ void f(int *x) { *x = one(*x); }\n", None),
        ("#include <numpy/arrayobject.h>\n__global__ void f() {}\n", "dependency-missing"),
    ],
)
def test_an_option_or_a_folder_that_the_build_leaves_out(own_root, code, reason):
    base = python_environment(own_root, "numpy-2", "numpy>=2", "setuptools")
    machine = activated(own_root, environment_over(own_root, base))
    extension(machine.pin("12.1\narch=8.0\n"), code=code)
    fix = fix_for(machine, "cudaenv exec python setup.py build_ext", reason)
    assert is_cured(machine, fix, "python -c \"import k; print('it runs')\"")


def test_a_script_with_the_line_endings_of_windows_whose_setup_py_needs_cython(plain):
    script = "cd src\r\nnvcc -c k.cu\r\ncd ..\r\n\r\npython setup.py build_ext --inplace\r\n"
    setup = "from Cython.Build import cythonize\nfrom setuptools import setup\nsetup(ext_modules=cythonize('m.pyx'))\n"
    files = {"make.sh": script.encode(), "setup.py": setup, "src/k.cu": "__global__ void f() {}\n", "m.pyx": "n = 7\n"}
    write_tree(plain.project, files)
    fix = fix_for(plain, "bash make.sh", None)
    assert is_cured(plain, fix, "python -c \"import m; print('it runs')\"")
