"""Fetching with git: a package's repository, and a project's submodules."""

import re
from datetime import date
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.text import redact
from cudaenv.environments.installer import run_quietly

# GitHub has closed its git:// service, and few users have the key that a submodule's ssh address asks for.
_OVER_HTTPS = [
    word
    for old in ("git://github.com/", "git@github.com:")
    for word in ("-c", f"url.https://github.com/.insteadOf={old}")
]


def run(context: Context, folder: Path, *arguments: str) -> str:
    environ = {**context.environ, "GIT_TERMINAL_PROMPT": "0"}
    if context.settings.offline:
        environ["GIT_ALLOW_PROTOCOL"] = "file"
    what = f"run `git {redact(' '.join(word for word in arguments if word not in _OVER_HTTPS))}`"
    return run_quietly(["git", "-C", str(folder), *arguments], environ, what).strip()


def clone(context: Context, address: str, day: date | None, folder: Path) -> tuple[str, str]:
    """The URL and the commit. An address with no `@revision` means the last commit of `day`, or the newest."""
    found = re.fullmatch(r"((?:\w+://[^/]*/|[^/]*:)[^@]*)(?:@(\w[\w./+-]*))?", address)
    url, revision = found.groups() if found else (address, None)
    run(context, context.directory, "clone", "--quiet", "--no-checkout", "--", url, str(folder))
    if day and not revision:
        revision = run(context, folder, "rev-list", "-1", "--first-parent", f"--before={day} 23:59:59 +0000", "HEAD")
    run(context, folder, "checkout", "--quiet", revision or "HEAD", "--")
    update_submodules(context, folder)
    run(context, folder, "remote", "set-url", "origin", redact(url))
    return url, run(context, folder, "rev-parse", "HEAD")


def update_submodules(context: Context, folder: Path, *paths: str) -> None:
    run(context, folder, *_OVER_HTTPS, "submodule", "update", "--quiet", "--init", "--recursive", "--", *paths)
