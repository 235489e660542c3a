import gzip
import io
import os
import struct
import tarfile
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnli_jax.data.files import MAX_LINE_BYTES, read_lines, text_file
from rnli_jax.util.errors import UserError

TEXT = "one\n\n  \ncafé \nlast"
LINES = [(1, b"one"), (4, "café ".encode()), (5, b"last")]


def read(path):
    return list(read_lines(text_file(path)))


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_byte_order_marks_and_line_ends_make_no_difference(tmp_path, encoding, line_end):
    (tmp_path / "f").write_bytes(("\ufeff" + TEXT.replace("\n", line_end)).encode(encoding))
    assert read(tmp_path / "f") == LINES


def test_compression_is_told_from_the_content(tmp_path):
    (tmp_path / "gzipped").write_bytes(gzip.compress(TEXT.encode()))
    clutter = {"d/": "", "d/README.txt": "x", "d/.DS_Store": "x", "d/Icon\r": "", "__MACOSX/d/._f": "x"}
    write_zip(tmp_path / "zipped", clutter | {"d/f": TEXT})
    write_zip(tmp_path / "both", {"f.gz": gzip.compress(TEXT.encode())})
    assert read(tmp_path / "gzipped") == read(tmp_path / "zipped") == read(tmp_path / "both") == LINES


@settings(derandomize=True, deadline=None)
@given(text=st.text("a \r\n\x85\u2028"))
def test_only_lf_crlf_and_cr_end_a_line(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "lines"
    path.write_bytes(text.encode())
    assert read(path) == [(n, line) for n, line in enumerate(text.encode().splitlines(), 1) if line.strip()]


def test_a_line_may_be_as_long_as_the_limit_and_no_longer(tmp_path):
    (tmp_path / "f").write_bytes(b"x" * MAX_LINE_BYTES + b"\r\n" + b"x" * (MAX_LINE_BYTES + 1) + b"\n")
    with pytest.raises(UserError, match=r"f, line 2: .* 1 MiB"):
        read(tmp_path / "f")


def test_an_endless_line_is_refused_without_being_held_in_memory(tmp_path):
    (tmp_path / "f").write_bytes(gzip.compress(b"x" * MAX_LINE_BYTES) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="1 MiB"):
            read(tmp_path / "f")
        assert tracemalloc.get_traced_memory()[1] < 20 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()


def test_a_cut_archive_is_refused(tmp_path):
    for whole in (gzip.compress(TEXT.encode()), write_zip(tmp_path / "f", {"f": TEXT}).read_bytes()):
        (tmp_path / "f").write_bytes(whole[:-9])
        with pytest.raises(UserError, match="damaged or cut short"):
            read(tmp_path / "f")


def test_a_member_larger_than_its_stated_size_is_refused(tmp_path):
    content = write_zip(tmp_path / "f", {"f": "x\n" * 5000}).read_bytes()
    (tmp_path / "f").write_bytes(content.replace(struct.pack("<I", 10_000), struct.pack("<I", 10)))
    with pytest.raises(UserError, match="damaged"):
        read(tmp_path / "f")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["../f"], "outside"),
        (["/f"], "outside"),
        (["..\\f"], "outside"),
        (["a", "b"], r"2 files \(a, b\)"),
        ([], "0 files"),
    ],
)
def test_an_archive_must_hold_one_file_inside_its_folder(tmp_path, members, message):
    with pytest.raises(UserError, match=message):
        read(write_zip(tmp_path / "f", dict.fromkeys(members, TEXT)))


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_archive_is_read_like_a_zip(tmp_path, mode):
    def write_tar(name):
        with tarfile.open(tmp_path / "f", mode) as archive:
            member = tarfile.TarInfo(name)
            member.size = len(TEXT.encode())
            archive.addfile(member, io.BytesIO(TEXT.encode()))
        return tmp_path / "f"

    assert read(write_tar("d/f")) == LINES
    with pytest.raises(UserError, match="outside"):
        read(write_tar("../f"))


def test_what_is_not_a_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for name, message in {"missing": "no such file", ".": "is a folder", "fifo": "is a pipe"}.items():
        with pytest.raises(UserError, match=message):
            read(tmp_path / name)
