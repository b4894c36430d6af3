"""On PYTHONPATH under `cudaenv build` and `repair=on`. Any Python may read it, so it only hands over."""

import sys

if sys.version_info >= (3, 6):  # noqa: UP036
    import cudaenv_build

    cudaenv_build.install()
