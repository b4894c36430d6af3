"""Unsafe and damaged archives, and the readers' properties. These run on every platform."""

import gzip
import io
import lzma
import os
import random
import shutil
import subprocess
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.replicas import Link, tar_bytes, zip_bytes

from cudaenv.base.errors import ArchiveError
from cudaenv.sources.archives import makeself
from cudaenv.sources.archives.streams import Stream
from cudaenv.sources.archives.tree import Tree
from cudaenv.sources.archives.xz import BlockReader


def unpack(folder, data, place=lambda name: name):
    (folder / "archive").write_bytes(data)
    shutil.rmtree(folder / "deep", ignore_errors=True)
    (folder / "deep/stage").mkdir(parents=True)
    tree = Tree(folder / "deep/stage")
    tree.unpack(folder / "archive", place)
    tree.finish()
    return {
        path.relative_to(tree.root).as_posix(): path.read_bytes() for path in tree.root.rglob("*") if path.is_file()
    }


def special(kind, target=""):
    info = tarfile.TarInfo("member")
    info.type, info.linkname = kind, target
    return {"member": info}


def runfile(payloads, lines=3, old=False):
    count = lines + 4
    where = f'offset=`head -n {count} "$0" | wc -c | tr -d " "`' if old else f'skip="{count}"'
    sizes = " ".join(str(len(payload)) for payload in payloads)
    return (
        f'#!/bin/sh\n# generated using Makeself 2\nfilesizes="{sizes}"\n{where}\n'.encode()
        + b"exit\n" * lines
        + b"".join(payloads)
    )


UNSAFE = {
    "parent": tar_bytes({"../escaped": "x"}),
    "deep parent": tar_bytes({"a/../../escaped": "x"}),
    "absolute": tar_bytes({"/escaped": "x"}),
    "link out": tar_bytes({"a": Link("../.."), "a/escaped": "x"}),
    "absolute link": tar_bytes({"a": Link("/etc")}),
    "hard link out": tar_bytes(special(tarfile.LNKTYPE, "../../archive")),
    "device": tar_bytes(special(tarfile.CHRTYPE)),
    "pipe": tar_bytes(special(tarfile.FIFOTYPE)),
    "zip parent": zip_bytes({"../escaped": "x"}),
    "zip backslashes": zip_bytes({"..\\escaped": "x"}),
    "inside a runfile": runfile([tar_bytes({"./run_files/cuda-linux.run": runfile([tar_bytes({"../escaped": "x"})])})]),
    "not an archive": b"hello" * 200,
    "empty": b"",
}


@pytest.mark.parametrize("name", UNSAFE)
def test_unsafe_archives_are_refused(tmp_path, name):
    with pytest.raises(ArchiveError, match="cannot unpack archive"):
        unpack(tmp_path, UNSAFE[name])
    outside = [path for path in tmp_path.rglob("*") if not path.is_relative_to(tmp_path / "deep/stage")]
    assert sorted(path.name for path in outside) == ["archive", "deep"]


@pytest.mark.skipif(os.name == "nt", reason="Windows gets copies, not links")
def test_a_link_beneath_a_link_cannot_climb_out(tmp_path):
    with pytest.raises(ArchiveError, match="beneath a link"):
        unpack(
            tmp_path,
            tar_bytes({"top/file": "x", "a/b/c/up": Link("../../../top"), "a/b/c/up/out": Link("../../../../top")}),
        )


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_runaway_size_is_refused_before_it_is_read(tmp_path, kind):
    info = tarfile.TarInfo("bomb")
    info.size, info.type = 2**32, kind
    with pytest.raises(ArchiveError, match="size"):
        unpack(tmp_path, gzip.compress(info.tobuf() + bytes(2**20)))
    assert not any((tmp_path / "deep/stage").iterdir())


FILES = {f"bin/f{number}": random.Random(number).randbytes(700) for number in range(4)}
PACKED = [tar_bytes(FILES, compression) for compression in ("", "gz", "bz2", "xz")]
contents = st.dictionaries(
    st.from_regex(r"[a-c]{1,3}/[x-z]{1,3}", fullmatch=True), st.binary(max_size=2000), min_size=1, max_size=5
)


@given(contents, st.sampled_from(["", "gz", "bz2", "xz"]), st.integers(0, 700), st.booleans(), st.booleans())
def test_a_runfile_gives_back_its_files(tmp_path_factory, files, compression, lines, old, split):
    items = list(files.items())
    groups = [items[:1], items[1:]] if split and len(items) > 1 else [items]
    data = runfile([tar_bytes(dict(group), compression, "./") for group in groups], lines, old)
    assert unpack(tmp_path_factory.getbasetemp(), data) == files


@given(st.sampled_from(PACKED), st.floats(0, 0.9999))
def test_a_truncated_runfile_is_always_refused(tmp_path_factory, payload, share):
    data = runfile([payload])
    with pytest.raises(ArchiveError):
        unpack(tmp_path_factory.getbasetemp(), data[: int(len(data) * share)])


@pytest.mark.parametrize("length", [512, 1536, 1600])
def test_a_tar_cut_between_members_is_refused(tmp_path, length):
    with pytest.raises(ArchiveError):
        unpack(tmp_path, PACKED[0][:length])


@given(st.sampled_from(PACKED[1:]), st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(tmp_path_factory, payload, position, change):
    data = bytearray(runfile([payload]))
    data[position % len(data)] ^= change
    try:
        assert unpack(tmp_path_factory.getbasetemp(), bytes(data)) == FILES
    except ArchiveError as error:
        assert "cannot unpack" in str(error)


@given(
    st.lists(
        st.sampled_from([b"\n", b'skip="3"', b'skip="0"', b'filesizes="9"', b'filesizes=""', b"\0", b"x"]), max_size=14
    )
)
def test_any_header_is_refused_or_lies_within_the_file(pieces):
    data = b"#!/bin/sh\n# Makeself\n" + b"".join(pieces)
    try:
        assert 0 < makeself.parse_header(data).length <= len(data)
    except ArchiveError as error:
        assert "makeself header" in str(error)


@pytest.mark.skipif(os.name == "nt", reason="needs xz")
def test_blocks_that_nobody_wants_are_not_decompressed():
    plain = random.Random(1).randbytes(100_000)
    packed = bytearray(
        subprocess.run(["xz", "--block-size=10000"], input=plain, capture_output=True, check=True).stdout
    )
    packed[50_000] ^= 1
    with pytest.raises(lzma.LZMAError):
        lzma.decompress(packed)
    stream = Stream(BlockReader.open(io.BytesIO(packed), 0, len(packed)))
    assert stream.read(15_000) == plain[:15_000]
    assert stream.seek(85_001) == 85_001
    assert stream.read(99_999) == plain[85_001:]


def test_an_empty_package_holds_nothing(tmp_path):
    """conda-forge's gcc depends on such packages."""
    assert unpack(tmp_path, tar_bytes({}, "bz2")) == {}
