"""Giving an environment the shared libraries that the machine lacks."""

import re

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import read_text, write_atomically
from cudaenv.base.host import OS
from cudaenv.base.versions import numbers
from cudaenv.catalog.libraries import Library, all_libraries, lacking_in
from cudaenv.install.prefixes import ensure_libraries
from cudaenv.machine.interpreter import Interpreter
from cudaenv.setup.check import Check
from cudaenv.store.entries import Store
from cudaenv.toolchain.launcher import payload_text

_MODULE = "_cudaenv_libraries"
_PTH_NAME = "cudaenv-libraries.pth"
_PTH = "# Written by `cudaenv setup`, format 1.\n# libraries: {names}\nimport {module}; {module}.supply({paths!a})\n"


def supplied_libraries(interpreter: Interpreter) -> list[Library]:
    path = interpreter.site / _PTH_NAME
    found = re.search(r"(?m)^# libraries: (.*)", read_text(path)) if path.exists() else None
    return [one for name, one in all_libraries().items() if found and name in found[1].split()]


def supply_libraries(store: Store, interpreter: Interpreter, wanted: list[Library]) -> None:
    """With those that it has already, whose store may have gone."""
    libraries = {one.name: one for one in (*supplied_libraries(interpreter), *wanted)}
    if not libraries:
        return
    if not OS.USES_GCC or numbers(interpreter.version) < (3, 6):
        problem = "cudaenv supplies shared libraries only on Linux, to Python 3.6 or later"
        raise CudaenvError(problem, f"install {', '.join(libraries)}, and put it where the loader looks")
    paths = [str(ensure_libraries(store, one.conda) / "lib" / file) for one in libraries.values() for file in one.files]
    write_atomically(interpreter.site / f"{_MODULE}.py", payload_text("libraries.py"))
    write_atomically(interpreter.site / _PTH_NAME, _PTH.format(names=" ".join(libraries), module=_MODULE, paths=paths))


def supply_what_checks_lack(store: Store, interpreter: Interpreter, checks: list[Check]) -> bool:
    """Says whether it supplied any."""
    supplied = supplied_libraries(interpreter)
    lacking = [one for check in checks if (one := lacking_in(check.error or "")) and one not in supplied]
    if not lacking:
        return False
    store.reporter.note(f"the imports need {lacking[0].files[0]}, which this machine lacks")
    try:
        supply_libraries(store, interpreter, lacking[:1])
    except CudaenvError as error:
        store.reporter.warn(str(error))
        return False
    return True
