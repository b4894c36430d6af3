"""Turning text into a literal of each shell, so that it stays text."""

import re

from cudaenv.base.errors import CudaenvError


def sh(text: object) -> str:
    return "'" + str(text).replace("'", "'\\''") + "'"


def fish(text: object) -> str:
    return "'" + str(text).replace("\\", "\\\\").replace("'", "\\'") + "'"


def powershell(text: object) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", str(text)) + "'"  # curly quotes end a string too


def tcl(text: object) -> str:
    return '"' + re.sub(r'[][$"\\{}]', r"\\\g<0>", str(text)) + '"'


def assignment(shell: str, name: str, value: str) -> str:
    """The line that exports a variable."""
    if shell == "fish":
        words = value.split(":") if name == "PATH" else [value]
        return f"set -gx {name} {' '.join(map(fish, words))};"
    if shell == "powershell":
        return f"${{env:{name}}} = {powershell(value)}"
    if shell == "cmd":
        if re.search(r'["\r\n]', value):
            raise CudaenvError(f"cmd.exe cannot be given the value of {name}", "use `cudaenv exec COMMAND`")
        return f'set "{name}={value}"'
    return f"export {name}={sh(value)}"
