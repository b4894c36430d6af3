"""Code that compiles at run time, through torch's `load()`."""

from cudaenv.builder.attempt import Attempt, Built
from cudaenv.builder.errors import CommandFailedError
from cudaenv.builder.install import install_missing


def build_jit(attempt: Attempt) -> Built:
    if not install_missing(attempt, ["ninja", "setuptools"]):  # it needs them whenever it runs
        raise CommandFailedError
    return Built([], [], {})
