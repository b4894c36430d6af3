import sys
import tempfile
from pathlib import Path

from benchmarks import builds, calls, installs, logs

print("| Work | cudaenv | Peer | Ratio | Target |\n|---|---|---|---|---|")
for name, module in (("calls", calls), ("installs", installs), ("builds", builds), ("logs", logs)):
    if name in (sys.argv[1:] or [name]):
        with tempfile.TemporaryDirectory(prefix="cudaenv-") as scratch:
            module.run(Path(scratch))
