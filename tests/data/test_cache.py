import errno
import os
import stat
import subprocess
import sys

import pytest

from rnli_jax.data import cache
from rnli_jax.data.files import TextFile
from rnli_jax.main import main
from rnli_jax.util.errors import UserError


class Copier:
    """Caches a copy of its source, and counts how often it has to make one."""

    def __init__(self, path):
        self.path, self.writes = path, 0

    def write(self, folder):
        self.writes += 1
        (folder / "copy").write_text(self.path.read_text())

    def load(self, version="1", write=None):
        return cache.cached(
            "pairs", version, TextFile(self.path), write or self.write, lambda f: (f / "copy").read_text()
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
print(cache.cached("pairs", "1", source, write, lambda folder: (folder / "copy").read_text()))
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


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_folder(path):
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o755)
    return path


def holds(text):
    return any(text.encode() in path.read_bytes() for path in cache.cache_dir().rglob("*") if path.is_file())


def entry_of_the_last_release():
    """It has no `sources.json`."""
    entry = open_folder(open_folder(open_folder(cache.cache_dir()) / "pairs") / ("a" * 24)) / ("b" * 24)
    entry.mkdir()
    (entry / "text.json").write_text('{"premises": ["Old secret."]}')
    (entry / "manifest.json").write_text('{"format": 1, "files": {}}')


@pytest.mark.parametrize("fate", [os.remove, lambda path: path.write_text("redacted")])
def test_the_next_command_drops_the_text_of_a_file_that_is_gone(copier, tmp_path, fate):
    (private := tmp_path / "private.csv").write_text("premise,hypothesis,label\nA secret.,It is.,neutral\n")
    assert main(["data", str(private)]) == 0
    copier.load()
    assert (holds("A secret."), mode(cache.cache_dir())) == (True, 0o700)
    fate(private)
    assert main(["data", "demo:dev"]) == 0
    assert not holds("secret")
    assert (copier.load(), copier.writes) == ("old", 1)


def test_a_source_whose_name_the_locale_cannot_spell_stops_no_command(tmp_path):
    (tmp_path / "café.csv").write_text("premise,hypothesis\nP,H\n")
    assert main(["data", str(tmp_path / "café.csv")]) == 0
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.run([sys.executable, "-m", "rnli_jax.main", "data"], env=ascii_only, check=False).returncode == 0


def test_the_last_releases_cache_is_closed_and_its_entries_are_dropped(copier):
    entry_of_the_last_release()
    corpus = open_folder(cache.cache_dir() / "data/sick")
    for path in (corpus / "SICK.zip", corpus / ".SICK.zip.lock", open_folder(cache.cache_dir() / "xla") / "step"):
        path.touch()
    copier.load()
    assert (holds("Old secret."), mode(cache.cache_dir()), (corpus / "SICK.zip").exists()) == (False, 0o700, True)


def test_the_default_cache_is_closed_whatever_it_holds(tmp_path, monkeypatch):
    monkeypatch.delenv("RNLI_CACHE_DIR")
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    (open_folder(cache.cache_dir()) / "notes.txt").touch()
    cache.tidy()
    assert mode(cache.cache_dir()) == 0o700


@pytest.mark.parametrize(
    "theirs", ["notes.txt", "data/mine.csv", "vectors/mine/a.txt", f"vectors/{'c' * 24}/a.txt", "buckets/a.txt"]
)
def test_a_folder_with_other_uses_keeps_its_mode_and_its_files(copier, theirs):
    entry_of_the_last_release()
    root = cache.cache_dir()
    folders = [open_folder(folder) for folder in (root / theirs).parents if folder.is_relative_to(root)]
    (root / theirs).touch()
    copier.load()
    assert {mode(folder) for folder in folders} == {0o755}
    assert ((root / theirs).exists(), holds("Old secret."), mode(root / "pairs")) == (True, False, 0o700)


def test_an_entry_is_private_even_among_other_files(copier):
    (open_folder(cache.cache_dir() / "pairs") / "mine.csv").touch()
    copier.load()
    assert [mode(folder) for folder in stored("copy")[0].parents[1:3]] == [0o700, 0o755]


def test_another_users_cache_is_left_alone(copier, monkeypatch):
    entry_of_the_last_release()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    cache.tidy()
    assert (holds("Old secret."), mode(cache.cache_dir()), mode(cache.cache_dir() / "pairs")) == (True, 0o755, 0o755)


def test_an_entry_in_use_is_dropped_only_afterwards(copier):
    copier.load()
    copier.path.unlink()
    with cache.locked(stored("copy")[0].parents[1], "test"):
        cache.tidy()
    assert stored("copy")
    cache.tidy()
    assert not stored("copy")
