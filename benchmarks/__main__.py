"""`python -m benchmarks [PART...]`, or `python -m benchmarks extensions FOLDER...`."""

import sys
import tempfile
from pathlib import Path

from benchmarks import builds, calls, installs, logs

print("| Work | cudaenv | Peer | Ratio | Target |\n|---|---|---|---|---|")
if sys.argv[1:2] == ["extensions"]:
    with tempfile.TemporaryDirectory(prefix="cudaenv-") as scratch:
        builds.run_on(Path(scratch), [Path(word).absolute() for word in sys.argv[2:]])
    sys.exit()
for name, module in (("calls", calls), ("installs", installs), ("builds", builds), ("logs", logs)):
    if name in (sys.argv[1:] or [name]):
        with tempfile.TemporaryDirectory(prefix="cudaenv-") as scratch:
            module.run(Path(scratch))
