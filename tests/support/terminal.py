"""An interactive shell on a real terminal."""

import fcntl
import os
import pty
import select
import subprocess
import termios

from support.machine import need

_OPTIONS = {"bash": ["--noediting", "-i"], "zsh": ["-d", "+Z", "-i"], "fish": ["-i"]}


def typed(machine, shell, *lines, **env):
    """Types the lines in turn. Gives all that the terminal showed, the shell's own errors among it."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [need(shell), *_OPTIONS[shell]],
        env=machine.env | env,
        cwd=machine.home,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    os.write(ours, "".join(f"{line}\n" for line in (*lines, "exit")).encode())
    shown = b""
    try:
        while select.select([ours], [], [], 60)[0]:
            shown += os.read(ours, 1 << 16)
    except OSError:
        pass  # the shell has gone
    finally:
        os.close(ours)
        process.kill()
        process.wait()
    return shown.decode(errors="replace").replace("\r", "")


def answering_yes(machine, command):
    """Runs a command whose input is a terminal, as it is for someone who has pasted it."""
    ours, theirs = pty.openpty()
    try:
        os.write(ours, b"y\n")
        options = {"cwd": machine.project, "env": machine.env, "capture_output": True, "text": True, "timeout": 900}
        done = subprocess.run(["bash", "-c", command], stdin=theirs, **options)
    finally:
        os.close(ours)
        os.close(theirs)
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
