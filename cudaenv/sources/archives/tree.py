"""Writing archives' members into one staging folder, and nowhere else."""

import io
import os
import posixpath
import re
import shutil
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from cudaenv.base import tasks
from cudaenv.base.errors import ArchiveError
from cudaenv.base.host import OS
from cudaenv.sources.archives.members import Member, members, named_failures, zip_members
from cudaenv.sources.archives.streams import CHUNK

Placer = Callable[[str], str | None]  # from a member's name to its place in the tree, or None to leave it out
_MOST_MEMBERS = 500_000
_LARGEST_RATIO = 40  # real packages reach about 12
_ALWAYS_ALLOWED = 256 << 20


class Tree:
    """Several threads may unpack into one tree. The first file to claim a place keeps it.

    Links are made last, by `finish`, and no member is ever written through one.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._links: dict[str, str] = {}
        self._folders: set[str] = set()

    def unpack(self, path: Path, place: Placer, *, rooted: bool = False) -> None:
        """`rooted`: absolute links mean the package's own root, as in a .deb."""
        with named_failures(path):
            self.add(members(path), place, _ALWAYS_ALLOWED + _LARGEST_RATIO * path.stat().st_size, rooted)

    def unpack_excerpt(self, archive: zipfile.ZipFile, place: Placer) -> None:
        """A few members of a remote archive. All are read first, so that a broken connection leaves no half of one."""
        wanted = [member for member in zip_members(archive) if member.kind == "file" and place(member.name)]
        if sum(member.size for member in wanted) > _ALWAYS_ALLOWED:
            raise zipfile.BadZipFile("it is too large to be read in parts")
        read = [member._replace(open=partial(io.BytesIO, member.open().read(member.size + 1))) for member in wanted]
        self.add(read, place, _ALWAYS_ALLOWED)

    def add(self, source: Iterable[Member], place: Placer, allowance: int, rooted: bool = False) -> None:
        for count, member in enumerate(source):
            tasks.check_cancelled()
            name = _inside(member.name, member.name)
            allowance -= member.size
            if allowance < 0 or count > _MOST_MEMBERS:
                raise ArchiveError(f"at {member.name!r} it grows beyond any size that a toolkit has")
            if member.kind == "special":
                raise ArchiveError(f"{member.name!r} is a device or another special file")
            destination = None if member.kind == "folder" else place(name)
            if destination is None:
                continue
            if member.kind == "file":
                self._write(destination, member)
            elif (target := place(_link_target(name, member, rooted))) and target != destination:
                self._links.setdefault(destination, target)

    def finish(self) -> None:
        """Make the links that lead somewhere by now. A link to a link waits for its turn."""
        while ready := [name for name, target in self._links.items() if os.path.exists(self.root / target)]:
            for name in ready:
                self._link(name, self._links.pop(name))

    def _link(self, name: str, target: str) -> None:
        path = self._prepared(name)
        if os.path.lexists(path):
            return
        if OS.HAS_LINKS:
            os.symlink(os.path.relpath(self.root / target, os.path.dirname(path)), path)
        elif (self.root / target).is_file():
            shutil.copyfile(self.root / target, path)

    def _write(self, name: str, member: Member) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        try:
            descriptor = os.open(self._prepared(name), flags, 0o777 if member.executable else 0o666)
        except FileExistsError:
            return
        with open(descriptor, "wb", io.DEFAULT_BUFFER_SIZE) as file:  # a stated size spares a system call
            source, left = member.open(), member.size
            while left:
                tasks.check_cancelled()
                chunk = source.read(min(left, CHUNK))
                if not chunk:
                    raise ArchiveError("it is truncated")
                left -= file.write(chunk)

    def _prepared(self, name: str) -> str:
        """The path for a name, with real folders all the way down to it."""
        folder = posixpath.dirname(name)
        if folder and folder not in self._folders:
            path = self._prepared(folder)
            try:
                os.mkdir(path)
            except FileExistsError:
                if os.path.islink(path) or not os.path.isdir(path):
                    raise ArchiveError(f"{name!r} lies beneath a link or a file") from None
            self._folders.add(folder)
        return os.path.join(self.root, name)


def _inside(path: str, member: str) -> str:
    parts = path.replace("\\", "/").split("/")
    if path.startswith(("/", "\\")) or ".." in parts or re.search(r"^[A-Za-z]:|[\0\n]", path):
        raise ArchiveError(f"{member!r} leads outside the archive")
    if set(OS.UNUSABLE_IN_NAMES) & set(path):
        raise ArchiveError(f"{member!r} is not a name that Windows allows")
    return "/".join(part for part in parts if part not in ("", "."))


def _link_target(name: str, member: Member, rooted: bool) -> str:
    """The member that a link names."""
    if member.kind == "hardlink":
        return _inside(member.target, member.name)
    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), member.target))
    return _inside(target.lstrip("/") if rooted else target, member.name)
