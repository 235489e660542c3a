import errno
import os
import subprocess
import sys

import pytest

from rnli_jax.data import cache
from rnli_jax.data.files import TextFile
from rnli_jax.errors import UserError


class Copier:
    """Caches a copy of its source, and counts how often it has to make one."""

    def __init__(self, path):
        self.path, self.writes = path, 0

    def write(self, folder):
        self.writes += 1
        (folder / "copy").write_text(self.path.read_text())

    def load(self, version="1", write=None):
        return cache.cached(
            "copies", version, TextFile(self.path), write or self.write, lambda f: (f / "copy").read_text()
        )


@pytest.fixture
def copier(tmp_path, monkeypatch):
    monkeypatch.setenv("RNLI_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "source").write_text("old")
    return Copier(tmp_path / "source")


def stored(name):
    return list(cache.cache_dir().rglob(name))


def test_a_source_is_parsed_once_for_each_version(copier):
    assert (copier.load(), copier.load(), copier.writes) == ("old", "old", 1)
    assert (copier.load(version="2"), copier.writes) == ("old", 2)


def test_a_change_is_seen_even_with_the_same_size_and_time(copier):
    copier.load()
    before = copier.path.stat()
    copier.path.write_text("new")
    os.utime(copier.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert copier.load() == "new"
    assert len(stored("copy")) == 1


def test_a_large_source_is_known_by_its_times(copier, monkeypatch):
    monkeypatch.setattr(cache, "_LARGEST_HASHED_FILE", 0)
    assert (copier.load(), copier.load(), copier.writes) == ("old", "old", 1)
    before = copier.path.stat()
    while copier.path.stat().st_ctime_ns == before.st_ctime_ns:
        copier.path.write_text("new")
        os.utime(copier.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert copier.load() == "new"


@pytest.mark.parametrize("name", ["copy", "manifest.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda p: p.write_text(""), lambda p: p.write_text("bad")])
def test_a_torn_entry_is_rebuilt(copier, name, damage):
    copier.load()
    damage(*stored(name))
    assert (copier.load(), copier.load(), copier.writes) == ("old", "old", 2)


def test_a_source_that_changes_while_it_is_read_leaves_no_entry(copier):
    def write_then_edit(folder):
        copier.write(folder)
        copier.path.write_text("new")

    with pytest.raises(UserError, match="changed while it was being read"):
        copier.load(write=write_then_edit)
    assert not stored("copy")


def test_a_cache_that_cannot_be_written_is_done_without(copier, monkeypatch, capsys):
    monkeypatch.setenv("RNLI_CACHE_DIR", str(copier.path / "below-a-file"))
    assert copier.load() == "old"
    assert "Set RNLI_CACHE_DIR" in capsys.readouterr().err


def test_a_full_disk_is_named_and_not_left_fuller(copier):
    def fill_the_disk(folder):
        copier.write(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(UserError, match=r"No space left .* RNLI_CACHE_DIR"):
        copier.load(write=fill_the_disk)
    assert not stored("copy")


def start_process(source, after_writing):
    script = f"""
import os, pathlib, sys, time
from rnli_jax.data import cache, files
def write(folder):
    (folder / "copy").write_text("old")
    print("wrote", flush=True)
    {after_writing}
source = files.TextFile(pathlib.Path(sys.argv[1]))
print(cache.cached("copies", "1", source, write, lambda folder: (folder / "copy").read_text()))
"""
    return subprocess.Popen([sys.executable, "-c", script, source], stdout=subprocess.PIPE, text=True)


def test_a_second_process_waits_for_the_first_and_uses_its_entry(copier):
    with start_process(copier.path, "time.sleep(0.5)") as first:
        assert first.stdout.readline() == "wrote\n"
        assert (copier.load(), copier.writes) == ("old", 0)
        assert first.stdout.read() == "old\n"


def test_a_process_that_dies_leaves_neither_a_lock_nor_an_entry(copier):
    with start_process(copier.path, "os._exit(9)") as process:
        assert process.wait() == 9
    assert (copier.load(), copier.writes, len(stored("copy"))) == ("old", 1, 1)
