"""NVIDIA's formats with real nvcc files inside, old compilers, add-ons and offline installs."""

import json
import os

import pytest
from support import replicas
from support.machine import HELLO, REPOSITORY, Machine, need, write
from support.real import online_machine, python_environment
from support.server import Server

from cudaenv.sources import apt_index
from cudaenv.sources.debian import apt_mirror
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store


def real_files(root, release):
    toolkit = next(root.glob(f"*/toolkits/{release}*"))
    files = replicas.files_of(toolkit, "bin", "include", "nvvm")
    runtime = {f"lib/{path.name}": path.read_bytes() for path in toolkit.glob("lib64/libcuda*.a")}
    return {name: content for name, content in files.items() if "nvdisasm" not in name} | runtime


def hello(machine, pin):
    return machine.cudaenv("exec", "--cuda", pin, "sh", "-c", f"nvcc -std=c++11 {HELLO} && ./a.out").lines[0]


def override(machine, name, change):
    document = json.loads((REPOSITORY / f"cudaenv/catalog/data/{name}.json").read_text())
    change(document)
    write(machine.folder / f"catalog/{name}.json", json.dumps(document))
    machine.env["CUDAENV_CATALOG"] = str(machine.folder / "catalog")


@pytest.fixture
def empty(tmp_path):
    return online_machine(tmp_path)


def test_a_runfile_of_real_nvcc_with_a_compiler_from_debs(empty, real_root):
    """The route of CUDA 9.0 and Ubuntu 16.04's gcc 5, played by 11.2 and Debian 11's gcc 9."""
    packed = replicas.runfile(
        empty.folder, "builds-components", real_files(real_root, "11.2"), "--gzip", "--complevel", "1"
    )
    replicas.serve_as_release(empty.folder / "mirror", empty.folder / "catalog", "11.2.2", packed)
    override(
        empty,
        "packages",
        lambda data: data["deb_compilers"].append({"gcc": "9", "source": "ubuntu", "suites": ["bullseye"]}),
    )
    debian = os.environ.get("CUDAENV_DEBIAN_MIRROR") or apt_mirror()
    with Server(empty.folder / "mirror") as server:
        env = {
            "CUDAENV_SOURCES": "nvidia,conda-forge",
            "CUDAENV_NVIDIA_MIRROR": server.url,
            "CUDAENV_UBUNTU_MIRROR": debian,
        }
        assert "installing gcc 9.3.0 from ubuntu" in empty.cudaenv("install", "11.2", "--gcc", "9", env=env).stderr
    assert hello(empty, "11.2") == "nvcc 11.2, runtime 11.2, gcc 9"
    source = (
        "#include <zlib.h>\n#include <iostream>\nint main() {\n#pragma omp single\n"
        "std::cout << __GLIBC_MINOR__ << !zlibVersion(); }"
    )
    write(empty.project / "a.cpp", source)
    script = (
        "nvcc -x cu a.cpp -lz -Xcompiler -fopenmp && ./a.out; "
        "g++ a.cpp -lz -fopenmp -Wl,--sysroot=/ && ./a.out; g++ -print-prog-name=ld"
    )
    shown = empty.cudaenv("exec", "--cuda", "11.2", "sh", "-c", script).stdout
    assert shown.startswith(
        f"310{os.confstr('CS_GNU_LIBC_VERSION').partition('.')[2]}0{empty.store}/compilers/gcc-9.3.0/binutils/"
    )


def test_a_real_nvcc_takes_gcc_7_with_its_check_relaxed(empty, real_root):
    """nvcc 11.2, with the limit and the needs of 9.0 written into its header and the catalog."""
    files = real_files(real_root, "11.2")
    files["include/crt/host_config.h"] = files["include/crt/host_config.h"].replace(b"__GNUC__ > 10", b"__GNUC__ > 6")
    override(
        empty,
        "compatibility",
        lambda data: [row.update(gcc=5, gcc_max=6) for row in data["cuda"] if row["version"] == "11.2"],
    )
    done = empty.cudaenv(
        "install", "--from", replicas.runfile(empty.folder, "nested", files, "--nocomp", old_header=True)
    )
    assert "version check relaxed" in done.stderr
    assert hello(empty, "11.2") == "nvcc 11.2, runtime 11.2, gcc 7"


def test_component_archives_of_real_nvcc(empty, real_root):
    replicas.add_components(empty.folder / "mirror", "12.1.1", real_files(real_root, "12.1"))
    with Server(empty.folder / "mirror") as server:
        empty.cudaenv(
            "install", "12.1", env={"CUDAENV_SOURCES": "nvidia,conda-forge", "CUDAENV_NVIDIA_MIRROR": server.url}
        )
    assert hello(empty, "12.1") == "nvcc 12.1, runtime 12.1, gcc 11"


def test_a_bundle_installs_into_an_empty_root_with_no_network(empty):
    plan = (
        Machine(empty.folder / "cold").go_online().cudaenv("install", "12.1", "--minimal", "--dry-run", "--json").json
    )
    assert 10**8 < plan["download_bytes"] <= 2 * 10**8
    empty.cudaenv("download", "12.1", "--minimal", "--to", empty.folder / "bundle")
    isolated = Machine(empty.folder / "isolated")
    isolated.run(need("unshare"), "-Urn", "cudaenv", "install", "--from", empty.folder / "bundle")
    assert hello(isolated, "12.1") == "nvcc 12.1, runtime 12.1, gcc 11"


def test_the_oldest_and_newest_listed_releases_can_be_planned(empty):
    """They are the ones that a mirror holds in part."""
    rows = empty.cudaenv("install", "--list", "--json").json["releases"]
    listed = [row["cuda"] for row in rows if "conda-forge" in row["sources"]]
    for release in (listed[0], listed[-1]):
        plan = empty.cudaenv("install", release, "--minimal", "--dry-run", "--json").json
        assert (plan["cuda"], plan["source"]) == (release, "conda-forge")


def test_a_linked_toolkit_gets_a_gcc(empty, real_root):
    empty.cudaenv("link", next(real_root.glob("*/toolkits/12.1*")), "site")
    assert hello(empty, "site") == "nvcc 12.1, runtime 12.1, gcc 11"


def test_an_index_over_plain_http_needs_the_archives_signature(empty):
    need("gpgv")
    release = Sources(Store(empty.context())).downloads.index("debian", "dists/bookworm/InRelease")
    assert "non-free/binary-amd64/Packages.xz" in apt_index._signed_text(empty.context(), release)
    forged = write(empty.folder / "InRelease", release.read_bytes().replace(b"Origin: Debian", b"Origin: Debiam"))
    with pytest.raises(apt_index.UnavailableError, match="signature cannot be verified"):
        apt_index._signed_text(empty.context(), forged)


def test_nvidias_wheels_as_a_source_and_as_pip_left_them(empty):
    empty.env["CUDAENV_SOURCES"] = "conda-forge,pypi"
    plan = empty.cudaenv("install", "13.4", "--minimal", "--dry-run", "--json").json
    assert (plan["source"], all(file["sha256"] for file in plan["files"])) == ("pypi", True)
    assert plan["download_bytes"] <= 250 * 10**6
    packages = python_environment(empty, "nvcc-13.4", "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.4.*")
    empty.cudaenv("link", next(packages.glob("lib/*/site-packages/nvidia/cu13")), "wheels")
    script = f"nvcc {HELLO} -lcuda -o linked && nvcc {HELLO} -cudart shared && ./a.out"
    assert empty.cudaenv("exec", "--cuda", "wheels", "sh", "-c", script).lines[0] == "nvcc 13.4, runtime 13.4, gcc 11"
