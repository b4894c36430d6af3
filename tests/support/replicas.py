"""Small stand-ins for toolkits and compilers, packed as each source packs them."""

import hashlib
import io
import json
import random
import re
import subprocess
import tarfile
import zipfile
from pathlib import Path

import zstandard

from support.machine import REPOSITORY, need, write

REDIST = "compute/cuda/redist"
_SHOW_ARGUMENTS = """printf '%s\\n' "{name}" "$@"\n"""


class Link(str):
    """The target of a symbolic link, among the contents of files."""


def nvcc_script(version):
    """Answers --version, makes the file that -o names, and otherwise prints its name and arguments."""
    return f"""#!/bin/sh
case " $* " in
  *" --version "*) echo "Cuda compilation tools, release {version.rpartition(".")[0]}, V{version}" ;;
  *" check.cu "*) : >check ;;
  *" --run "*) while [ "$1" != --run ]; do shift; done; shift; exec "$@" ;;
  *) {_SHOW_ARGUMENTS.format(name=f"nvcc {version}")} ;;
esac
"""


def gcc_script(version, name="gcc"):
    macros = zip(("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"), version.split("."), strict=True)
    return f"""#!/bin/sh
case " $* " in
  *" -dM "*) printf '#define %s %s\\n' {" ".join(f"{key} {value}" for key, value in macros)} ;;
  *) {_SHOW_ARGUMENTS.format(name=f"{name} {version}")} ;;
esac
"""


def toolkit_files(version, gcc_limit=12):
    return {
        "bin/nvcc": nvcc_script(version),
        "bin/ptxas": f"#!/bin/sh\necho ptxas {version}\n",
        "include/cuda_runtime.h": "",
        "include/cuda_runtime_api.h": "",
        "include/crt/host_config.h": f"#if __GNUC__ > {gcc_limit}\n#endif\n",
        "lib/libcudart.so.1.0": "runtime",
        "lib/libcudart.so": Link("libcudart.so.1.0"),
        "lib/libcudart_static.a": "runtime",
        "lib/stubs/libcuda.so": "stub",
        "nvvm/bin/cicc": "#!/bin/sh\n",
    }


def library_files(name):
    return {
        f"include/{name}.h": "",
        f"lib/lib{name}.so.1": random.Random(name).randbytes(20_000),
        f"lib/lib{name}_static.a": "large",
        f"lib/stubs/lib{name}.so": "stub",
    }


def tar_bytes(files, compression="", prefix=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", **({"preset": 0} if compression == "xz" else {})) as tar:
        for name, content in files.items():
            info = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo(prefix + name)
            data = b""
            if isinstance(content, Link):
                info.type, info.linkname = tarfile.SYMTYPE, content
            elif not isinstance(content, tarfile.TarInfo):
                data = content.encode() if isinstance(content, str) else content
                info.size, info.mode = len(data), 0o755 if "bin/" in name else 0o644
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zip_bytes(files, prefix=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(prefix + name)
            info.external_attr = (0o100755 if "bin/" in name else 0o100644) << 16
            archive.writestr(info, content)
    return buffer.getvalue()


def write_tree(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        if isinstance(content, Link):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content)
        else:
            write(path, content, executable="bin/" in name)
    return Path(folder)


def files_of(folder, *tops):
    """Real files, to be packed again."""
    paths = [path for top in tops for path in (folder / top).rglob("*") if path.is_symlink() or path.is_file()]
    return {str(p.relative_to(folder)): Link(p.readlink()) if p.is_symlink() else p.read_bytes() for p in paths}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def add_components(mirror, label, compiler, platform="linux-x86_64", compression="xz"):
    """A release in NVIDIA's component archives, with `compiler` as the files of cuda_nvcc."""
    components = {"cuda_nvcc": compiler | {"LICENSE": "NVIDIA's licence"}}
    for name in ("cudart", "cccl", "cuobjdump", "nvdisasm", "nvprune", "cuxxfilt", "nvrtc", "nvtx", "cupti", "gdb"):
        components[f"cuda_{name}"] = {f"include/replica_{name}.h": ""}
    for name in ("cublas", "cusparse", "cusolver", "curand", "cufft", "npp"):
        components[f"lib{name}"] = library_files(name)
    manifest = {"release_date": "2024-01-01"}
    for name, files in components.items():
        top = f"{name}-{platform}-{label}-archive"
        windows = platform.startswith("windows")
        data = zip_bytes(files, f"{top}/") if windows else tar_bytes(files, compression, f"{top}/")
        path = f"{name}/{platform}/{top}{'.zip' if windows else '.tar.xz'}"
        write(mirror / REDIST / path, data)
        manifest[name] = {
            "version": label,
            platform: {"relative_path": path, "sha256": sha256(data), "size": str(len(data))},
        }
    write(mirror / REDIST / f"redistrib_{label}.json", json.dumps(manifest))


def write_channel(folder, gccs=("11.4.0", "10.4.0", "12.4.0", "9.5.0", "7.5.0"), cudnns=("8.9.7", "9.1.0")):
    """A conda channel of stand-in compilers and cuDNNs."""
    triplet = "x86_64-conda-linux-gnu"
    packages = [("sysroot_linux-64", "2.17", [], {f"{triplet}/sysroot/usr/include/stdio.h": ""})]
    packages.append(("binutils_impl_linux-64", "2.40", [], {f"{triplet}/bin/ld": "#!/bin/sh\n"}))
    for version in gccs:
        files = {f"bin/{triplet}-{name}": gcc_script(version, name) for name in ("gcc", "g++", "cpp")}
        packages.append(("gxx_impl_linux-64", version, ["sysroot_linux-64"], files | {"lib/libgomp.so.1": ""}))
    for version in cudnns:
        parts = zip(("MAJOR", "MINOR", "PATCHLEVEL"), version.split("."), strict=True)
        header = "".join(f"#define CUDNN_{key} {value}\n" for key, value in parts)
        files = {"include/cudnn.h": header, f"lib/libcudnn.so.{version}": ""}
        packages.append(("cudnn", version, ["cuda-version >=12,<13"], files))
    write_conda_packages(folder, "linux-64", packages)


def write_conda_packages(folder, subdir, packages):
    """Each package is its name, version, dependencies and files."""
    records = {}
    for name, version, depends, files in packages:
        data = zip_bytes({f"pkg-{name}.tar.zst": zstandard.compress(tar_bytes(files))})
        write(folder / f"{subdir}/{name}-{version}-0.conda", data)
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        records[f"{name}-{version}-0.conda"] = record | {
            "subdir": subdir,
            "sha256": sha256(data),
            "size": len(data),
        }
    write(folder / subdir / "repodata.json", json.dumps({"packages": {}, "packages.conda": records}))
    write(folder / "noarch/repodata.json", json.dumps({"packages": {}, "packages.conda": {}}))


def write_mirror(folder):
    """NVIDIA's archives and a conda channel, all of stand-ins."""
    for label, nvcc in {"11.8.0": "11.8.89", "12.1.0": "12.1.66", "12.1.1": "12.1.105"}.items():
        add_components(folder, label, toolkit_files(nvcc, gcc_limit=int(nvcc[:2])))
    write_channel(folder / "conda-forge")
    return folder


def makeself(tree, target, *options, old_header=False):
    """Pack a folder with the real makeself. Its script would leave a file called `ran`, if anything ran it."""
    subprocess.run(
        [
            need("makeself"),
            "--quiet",
            "--nocrc",
            "--nomd5",
            *options,
            tree,
            target,
            "NVIDIA CUDA",
            "touch",
            f"{tree}/../ran",
        ],
        check=True,
        capture_output=True,
    )
    if old_header:  # before 2.4.5 the number of lines stood in the command that measures the header
        data = target.read_bytes()
        count = re.search(rb'(?m)^skip="(\d+)"$', data).group(1)
        lines = data.split(b"\n", int(count))
        header = (
            b"\n".join(lines[:-1])
            .replace(b'skip="%s"' % count, b"", 1)
            .replace(b'head -n "$skip"', b"head -n " + count)
        )
        target.write_bytes(re.sub(rb"Makeself [\d.]+", b"Makeself 2.1.4", header) + b"\n" + lines[-1])
    return target


def runfile(folder, layout, home, *options, old_header=False):
    """`home` holds the toolkit's files, with its libraries under lib/."""
    driver = {"NVIDIA-Linux-x86_64-1.run": "the driver"}
    flat = {re.sub("^lib/", "lib64/", name): content for name, content in home.items()}
    targets = {re.sub("^(?=lib/|include/)", "targets/x86_64-linux/", name): content for name, content in home.items()}
    links = {"include": Link("targets/x86_64-linux/include"), "lib64": Link("targets/x86_64-linux/lib")}
    if layout == "nested":
        inner = write_tree(folder / "inner", flat | {"doc/EULA.txt": "licence", "jre/bin/java": "", "bin/nvvp": ""})
        files = {f"run_files/{name}": text for name, text in driver.items()} | {"cuda-installer.pl": ""}
        packed = makeself(inner, folder / "inner.run", *options, old_header=old_header)
        files["run_files/cuda-linux.1-1.run"] = packed.read_bytes()
    elif layout == "builds-toolkit":
        files = {f"builds/cuda-toolkit/{name}": content for name, content in (targets | links).items()}
        files |= {"builds/cublas/include/cublas_v2.h": "", "builds/cuda-samples/bin/sample": ""}
    else:
        files = {f"builds/cuda_{'nvcc' if 'bin/' in name else 'cudart'}/{name}": c for name, c in targets.items()}
        files |= {
            f"builds/{part}/{name}": target for part in ("cuda_nvcc", "cuda_cudart") for name, target in links.items()
        }
        files |= {"builds/nsight_compute/bin/profiler": ""}
    if layout != "nested":
        files |= {"builds/EULA.txt": "licence"} | {f"builds/{name}": text for name, text in driver.items()}
    return makeself(write_tree(folder / "outer", files), folder / "cuda.run", *options, old_header=old_header)


def serve_as_release(mirror, catalog, version, path):
    """Put a replica at NVIDIA's path for this release, and write a catalog that holds the replica's hash."""
    document = json.loads((REPOSITORY / "cudaenv/catalog/data/nvidia.json").read_text())
    row = next(row for row in document["installers"] if (row["version"], row["platform"]) == (version, "linux-x86_64"))
    row |= {"sha256": sha256(path.read_bytes()), "size": path.stat().st_size, "md5": None}
    write(mirror / row["url"].split("/", 3)[3], path.read_bytes())
    write(catalog / "nvidia.json", json.dumps(document))


def shared_library(path, source, *needed):
    """A real one, from the system's compiler."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-Wl,--no-as-needed", *needed]
    subprocess.run([need("/usr/bin/gcc"), "-xc", "-", "-xnone", *flags], input=source, text=True, check=True)
    return path


def torch_environment(root, version_file, *, conda=False, python="3.11"):
    """An environment that holds only torch's version file: a fixture's name, or its text."""
    fixture = REPOSITORY / "tests/fixtures/torch" / f"{version_file[:60]}.txt"
    text = fixture.read_text() if "\n" not in version_file else version_file
    write(root / f"lib/python{python}/site-packages/torch/version.py", text)
    write(root / f"lib/python{python}/site-packages/torch/__init__.py", "raise SystemExit('torch was imported')")
    write(root / ("conda-meta/history" if conda else "pyvenv.cfg"), "home = /usr/bin\n")
    write(root / "bin/python", "#!/bin/sh\nexit 1\n", executable=True)
    return root


def torch_version(version, cuda):
    return f"__version__ = '{version}'\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = None\n"


def give_gpu(machine, name, capability, driver="550.54.14"):
    script = f'#!/bin/sh\ncase $1 in *driver_version*) echo {driver} ;; *) echo "{name}, {capability}" ;; esac\n'
    write(machine.bin / "nvidia-smi", script, executable=True)


# Ways in which people write and save a pin of 11.8.
PIN_FORMS = [
    *(b"11.8\n", b"11.8.0", b"11", b"11.8.89\n", b"cu118\n", b"CUDA-11.8\n", b"V11.8\n", b"11.8\r\n", b'"11.8"\n'),
    *(b"\xef\xbb\xbf11.8\r\n", "11.8\r\n".encode("utf-16"), "11.8\n".encode("utf-16-le"), b"# old\r11.8\r"),
    *(b"# see http://a/b: why\n\n  11.8  # this\n\n", b"11.8\nGCC = 11\n"),
]
