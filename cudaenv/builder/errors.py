"""Why a build step failed. `cause` is one of `explain`'s ids."""

from cudaenv.base.errors import CudaenvError


class BuildError(CudaenvError):
    def __init__(self, cause: str, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.cause = cause


class CommandFailedError(Exception):
    """The log says why."""


class NoGpuCodeError(BuildError):
    def __init__(self) -> None:
        super().__init__(
            "built-without-cuda",
            "the build ended well, but made no GPU code",
            "its script chose a build for the CPU, or hid a failure; the log shows which, and the variable to set",
        )


class MissingComponentError(BuildError):
    """The toolkit lacks a header or a library that can be added to it."""

    def __init__(self, component: str, message: str, hint: str) -> None:
        super().__init__("toolkit-file-missing", message, hint)
        self.component = component


class UnsupportedArchitectureError(BuildError):
    """The code uses instructions that one of the GPU architectures lacks."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__("arch-unsupported-by-source", message, hint)
