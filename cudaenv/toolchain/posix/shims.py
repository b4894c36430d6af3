"""Writing the shims, and the scripts that they and the hook call."""

from pathlib import Path

from cudaenv.base import host, quoting
from cudaenv.base.files import children, link_atomically, remove, write_atomically
from cudaenv.store.entries import Store
from cudaenv.store.ownership import is_own_shim_file
from cudaenv.toolchain.launcher import launcher_path, python
from cudaenv.toolchain.posix import index
from cudaenv.toolchain.posix.scripts import (
    COMMON_PIECES,
    WRAPPER_MARK,
    gcc_names,
    piece,
    script,
    selection_values,
    values,
)
from cudaenv.toolchain.posix.shim_home import write_shim_home
from cudaenv.toolchain.posix.toolchain_folder import toolkit_programs
from cudaenv.toolchain.resolve import gcc_tool

_PYTHON = """\
[ ! -x "$_ce_python" ] || exec "$_ce_python" -I -S "$_ce_launcher" "$@"
printf 'cudaenv: the Python that cudaenv was installed with is gone: %s\\n' "$_ce_python" >&2
echo 'hint: install cudaenv again, then run `cudaenv rehash`; your toolkits are kept' >&2
exit 1
"""


def write_shims(store: Store) -> None:
    settings = store.settings
    libexec = settings.shim_home / "libexec"
    header = selection_values(settings)
    for name in (*COMMON_PIECES, "origin.sh", "build_tree.sh", "torch.sh"):
        write_atomically(libexec / name, piece(name))
    write_atomically(libexec / "compiler_cache.h", piece("compiler_cache.h").replace("@TOOLCHAIN@", "system"))
    query = script(header, "select.sh", "resolve.sh", "compiler.sh", "record.sh", "caches.sh", "query.sh")
    write_atomically(libexec / "query", query, executable=True)
    lister = (
        script(header, "caches.sh") + '_ce_separate_cache() { echo "${2%/cudaenv/built-*}"; }\n_ce_separate_caches\n'
    )
    write_atomically(libexec / "user-caches", lister)
    starter = script(values(python=python(), launcher=launcher_path(settings)) + _PYTHON)
    write_atomically(libexec / f"python-{host.platform()}", starter, executable=True)

    names = {"nvcc", *gcc_names()}.union(*(toolkit_programs(entry) for entry in store.entries("toolkits")))
    write_atomically(settings.shims / WRAPPER_MARK, "")
    for name in sorted(names):
        role, folder = ("gcc", "gcc/bin") if gcc_tool(name) else ("cuda", "bin")
        own = values(tool=name, role=role, wrapper=f"{folder}/{name}")
        text = script(header + own, "select.sh", "resolve.sh", "shim.sh")
        write_atomically(settings.shims / name, text, executable=True)
    write_atomically(settings.gcc_shims / WRAPPER_MARK, "")
    for name in gcc_names():
        link_atomically(settings.gcc_shims / name, f"../../bin/{name}")
    for path in children(settings.shims):
        if path.name not in names and _is_ours_to_remove(store, path):
            remove(path)
    write_shim_home(store)
    index.rebuild(store)


def path_line(store: Store) -> str:
    shims = quoting.sh(store.settings.shims)
    return f'case "$PATH:" in {shims}:*) ;; *) export PATH={shims}:"$PATH" ;; esac'


def _is_ours_to_remove(store: Store, shim: Path) -> bool:
    """Hosts with other processors share the shims, and have their own toolkits and names for gcc."""
    if shim.name == WRAPPER_MARK or gcc_tool(shim.name) or not is_own_shim_file(store.settings.shim_home, shim):
        return False
    others = [path for path in children(store.settings.cache) if path != store.path]
    return not any(any(path.glob(f"toolchains/*/bin/{shim.name}")) for path in others)
