"""Some build scripts begin with `pip uninstall`, and so lose the working install if their build then fails."""

import os
import re
import subprocess
import sys
from typing import Any

_UNINSTALL = re.compile(r"(?:[^;&|\n]* -m |\S*[\\/])?pip[\d.]*(?:\.exe)? uninstall [^;&|\n]*")


def pass_over_uninstalls() -> None:
    start, system = subprocess.Popen.__init__, os.system

    def start_other(self: Any, args: Any, *more: Any, **options: Any) -> None:
        if _is_uninstall(args):
            args = "exit 0" if options.get("shell") else [sys.executable, "-c", ""]
        start(self, args, *more, **options)

    subprocess.Popen.__init__ = start_other  # type: ignore[method-assign]
    os.system = lambda command: 0 if _is_uninstall(command) else system(command)


def _is_uninstall(command: Any) -> bool:
    words = command if isinstance(command, (list, tuple)) else [command]
    return bool(_UNINSTALL.fullmatch(" ".join(map(str, words))))
