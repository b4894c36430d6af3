"""`setup` for real: a Python, a torch and packages of a project's own time."""

import shutil

from support import replicas
from support.real import CACHE

MAIN = "if __name__ == '__main__':\n    print(numpy.__version__, torch.__version__, numpy.float(1))\n"


def dated(machine, files, day):
    replicas.write_tree(machine.project, files)
    who = {f"GIT_{role}_{key}": "a" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    machine.sh("git init -q . && git add . && git commit -qm a", env=who | {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"})
    machine.env |= {"UV_CACHE_DIR": str(CACHE / "uv"), "UV_NATIVE_TLS": "1"}
    return machine


def test_a_project_of_2020_gets_the_packages_of_its_day(own_root):
    files = {"requirements.txt": "torch==1.4.0\ntqdm\n", "train.py": "import numpy, torch, tqdm, yaml\n" + MAIN}
    machine = dated(own_root, files, "2020-03-01")
    assert "--yes" in machine.cudaenv("setup", code=1).stderr
    assert not (machine.project / ".venv").exists()
    assert machine.cudaenv("setup", "--yes", "--json").json["checks"] == [
        {"entry": "train.py", "ok": True, "error": None}
    ]
    assert machine.cudaenv("run", "python", "train.py").lines == ["1.18.1 1.4.0 1.0"]
    machine.cudaenv("setup", "--yes", env={"CUDAENV_OFFLINE": "1"})


def test_a_lock_gives_the_same_packages_and_a_broken_import_is_named(own_root):
    files = {"requirements.txt": "tqdm\n", "main.py": "import tqdm\nif __name__ == '__main__':\n    open('ran', 'w')\n"}
    machine = dated(own_root, files, "2023-06-01")
    version = ["run", "python", "-c", "import tqdm; print(tqdm.__version__)"]
    machine.cudaenv("setup", "--yes")
    machine.cudaenv("lock", "--packages")
    shutil.rmtree(machine.project / ".venv")
    machine.cudaenv("setup", "--yes", "--date", "latest")
    assert machine.cudaenv(*version).lines == ["4.65.0"]
    (machine.project / "main.py").write_text("from tqdm import absent\n" + files["main.py"])
    assert "main.py:1: ImportError: cannot import name 'absent'" in machine.cudaenv("setup", "--yes", code=1).stderr
    assert not (machine.project / "ran").exists()


def test_compat_restores_removed_names_only_when_it_is_pinned(own_root):
    machine = dated(own_root, {"requirements.txt": "numpy==1.26.4\n"}, "2024-03-01")
    machine.cudaenv("setup", "--yes", "--python-version", "3.11")
    code = "import collections, numpy; print(numpy.float is float, collections.Iterable.__name__)"
    machine.pin("system\n")
    assert "AttributeError" in machine.cudaenv("run", "python", "-c", code, code=1).stderr
    machine.pin("system\ncompat=on\n")
    assert machine.cudaenv("run", "python", "-c", code).lines == ["True Iterable"]
