"""`setup` supplies the programs that the code starts, from a replica of conda-forge."""

import json
import shutil

import pytest
from support.index import MAIN, set_up
from support.machine import write
from support.replicas import write_conda_packages

STARTS = "import subprocess\ndef convert():\n    subprocess.run(['tesseract', 'page.png', '-'])\n"


@pytest.fixture
def channel(machine):
    folder = machine.folder / "channel/conda-forge"
    version = "1!5"  # with an epoch, as x264 has, which ffmpeg needs
    about = json.dumps({"name": "tesseract", "version": version, "build": "0", "build_number": 0})
    files = {"bin/tesseract": "#!/bin/sh\necho ours\n", "info/files": "bin/tesseract\n", "info/index.json": about}
    write_conda_packages(folder, "linux-64", [("tesseract", version, [], files)])
    machine.env["CUDAENV_CONDA_MIRROR"] = folder.as_uri()
    write(machine.project / "requirements.txt", "six\n")
    return folder


def put_one_on_path(machine):
    write(machine.folder / "theirs/tesseract", "#!/bin/sh\necho theirs\n").chmod(0o755)
    machine.env["PATH"] = f"{machine.folder / 'theirs'}:{machine.env['PATH']}"


@pytest.mark.parametrize(
    ("code", "programs"),
    [
        (STARTS, ["tesseract"]),
        ("import os\ndef convert(page):\n    os.system(f'tesseract -l eng {page}')\n", ["tesseract"]),
        ("import pytesseract\n", ["tesseract"]),
        ("import subprocess\nHELP = 'tesseract reads it'  # tesseract -l eng\n", []),
    ],
)
def test_the_plan_names_a_program_that_is_started(machine, index, channel, code, programs):
    index.add("six", "1")
    index.add("pytesseract", "1")
    write(machine.project / "main.py", code + MAIN)
    assert set_up(machine, "--dry-run", "--json").json["programs"] == programs
    assert set_up(machine, "--dry-run", "--json", "--without", "tesseract").json["programs"] == []


def test_the_machines_own_is_used_until_the_user_names_the_program(machine, index, channel):
    index.add("six", "1")
    write(machine.project / "main.py", STARTS + MAIN)
    put_one_on_path(machine)
    set_up(machine)
    assert machine.cudaenv("run", "tesseract").lines == ["theirs"]
    assert "programs from conda-forge: tesseract" in set_up(machine, "--program", "tesseract").stderr
    assert machine.cudaenv("run", "tesseract").lines == ["ours"]


@pytest.mark.parametrize("packages", [[], [("tesseract", "5", [], {"bin/tesseract": "with no list of its files"})]])
def test_one_that_cannot_be_had_fails_setup_only_if_the_user_named_it(machine, index, channel, packages):
    index.add("six", "1")
    write(machine.project / "main.py", STARTS + MAIN)
    shutil.rmtree(channel)
    write_conda_packages(channel, "linux-64", packages)
    assert "the code runs tesseract, which is not installed" in set_up(machine).stderr
    assert "tesseract" in set_up(machine, "--program", "tesseract", code=1).stderr
