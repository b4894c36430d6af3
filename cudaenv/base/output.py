"""Results go to standard output; progress and advice go to standard error."""

import re
import sys

from cudaenv.base.errors import CudaenvError


def redact(text: str) -> str:
    """Remove the credentials that URLs carry: user and password, and the tokens of conda servers."""
    if "://" not in text:
        return text
    return re.sub(r"(://[^/\s]+/t/)[^/\s]+", r"\1***", re.sub(r"(?<=://)[^/\s]*@", "", text))


def note(text: str) -> None:
    line = redact(text)
    if "tqdm.std" in sys.modules and sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(line, file=sys.stderr)  # above any progress bar
    else:
        print(f"{line}\n", end="", file=sys.stderr, flush=True)  # in one write, as threads share the stream


def warn(text: str) -> None:
    note(f"warning: {text}")


def report(error: CudaenvError) -> None:
    note(f"cudaenv: {error}")
    if error.hint:
        note(f"hint: {error.hint}")


def print_json(document: object) -> None:
    import json

    print(json.dumps(document, indent=2))


def human_size(size: int) -> str:
    if size >= 10**9:
        return f"{size / 10**9:.1f} GB"
    return f"{size / 10**6:.0f} MB" if size >= 10**6 else f"{size / 10**3:.0f} kB"
