"""Runs cudaenv in forked processes and stops each one at a chosen step or moment. Forking spares the start-up."""

import importlib
import os
import pkgutil
import signal
import sys
import time
import traceback

import cudaenv
from cudaenv.cli import main

# The audit events of everything that changes a file.
_STEPS = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.link", "os.chmod", "ctypes.dlsym")


def preload():
    for module in pkgutil.walk_packages(cudaenv.__path__, "cudaenv."):
        if not any(word in module.name for word in ("windows", "__main__", "payload")):
            importlib.import_module(module.name)


def run(arguments, environment, *, step=None, delay=None, how=signal.SIGKILL):
    """Gives the exit code, or minus the signal."""
    child = os.fork()
    if child == 0:
        code = 70
        try:
            _child(arguments, environment, step, how)
        except KeyboardInterrupt:
            code = 130
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(code)
    if delay is not None:
        time.sleep(delay)
        os.kill(child, how)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _child(arguments, environment, step, how):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(environment["HOME"])
    sys.stdout = sys.stderr = open(os.path.join(environment["HOME"], "output"), "w")  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    seen = set()

    def audit(event, details):
        writes = event == "open" and isinstance(details[2], int) and details[2] & os.O_CREAT
        if event in _STEPS or writes:
            # A step is a way of reaching such an event through our code. A loop's later rounds are the same step.
            frames = traceback.walk_stack(sys._getframe(1))
            route = (event, *((f.f_code, line) for f, line in frames if f.f_globals["__name__"].startswith("cudaenv")))
            if route not in seen and (seen.add(route) or len(seen) == step):
                os.kill(os.getpid(), how)

    sys.addaudithook(audit)
    main(list(arguments))
