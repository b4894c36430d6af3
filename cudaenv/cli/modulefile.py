import click

from cudaenv.base import quoting
from cudaenv.base.errors import CudaenvError
from cudaenv.catalog import facts
from cudaenv.cli.common import open_store
from cudaenv.selection.select import select
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import resolve
from cudaenv.toolchain.variables import ARCH_LIST, compiler_variables, fixed_variables, search_paths


@click.command("modulefile")
@click.argument("version")
def modulefile_command(version: str) -> None:
    """Print a modulefile in Tcl, which both Lmod and Environment Modules read."""
    store = open_store()
    toolchain = resolve(store, select(store.context, version))
    if toolchain is None:
        raise CudaenvError("`system` needs no modulefile", "name an installed version")
    home = platform.current().home_of(store, toolchain)
    # CC and CXX are always set: a site's compiler module usually sets them too.
    variables = fixed_variables(toolchain, home) | compiler_variables(toolchain, home)
    variables["CUDAENV_VERSION"] = toolchain.request().word()
    print("#%Module1.0")
    print(f"module-whatis {quoting.tcl(f'CUDA {toolchain.toolkit.version} with gcc {toolchain.gcc}, from cudaenv')}")
    print("conflict cudaenv")
    for name, value in variables.items():
        print(f"setenv {name} {quoting.tcl(value)}")
    for name, place in search_paths(toolchain, home).items():
        print(f"prepend-path {name} {quoting.tcl(place)}")
    for folder in ("gcc/bin", "bin"):
        print(f"prepend-path PATH {quoting.tcl(home / folder)}")
    if not toolchain.arch:
        # A login node has no GPU to build for. The second variable tells an unload that the list is ours.
        arch = quoting.tcl(facts.cuda(toolchain.toolkit.version).blind_arch)
        own = f"_CUDAENV_SET_{ARCH_LIST}"
        print(
            f"if {{[info exists env({own})] || !([info exists env({ARCH_LIST})] || [file exists /dev/nvidiactl])}} {{"
        )
        print(f"    setenv {ARCH_LIST} {arch}\n    setenv {own} {arch}\n}}")
