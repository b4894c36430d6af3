"""The command line's entry point. It imports nothing ahead of `main`, so that an early Ctrl-C is caught too."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def main(arguments: list[str] | None = None) -> "NoReturn":
    try:
        from cudaenv.cli.group import run

        code = run(arguments)
    except KeyboardInterrupt:
        print("cudaenv: interrupted; run the command again to go on from here", file=sys.stderr)
        code = 130
    # No orderly shutdown: after Ctrl-C downloads may still be running, and py-rattler's threads can crash during one.
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        if code < 0:
            from cudaenv.base.host import OS

            OS.exit_as(code)
        os._exit(code)
