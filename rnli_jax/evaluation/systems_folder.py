"""The `--workdir` of `evaluate --model` and `--predictions`. Pairs and logits are stored as in a run folder."""

import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rnli_jax import storage
from rnli_jax.evaluation.systems import Answers, Benchmark, System
from rnli_jax.runs import predictions
from rnli_jax.runs.folder import BlockFolder, RunFolder
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

_LISTING = "systems.json"
_FOREIGN = ("results.json", "report", "report.html", "sets", "systems")


@dataclasses.dataclass(frozen=True)
class _Entry:
    """A line of the listing: one system's logits on one set."""

    system: System
    data: str
    fingerprint: str
    classes: tuple[str, ...]
    cut: int | None

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "_Entry":
        system, classes = System(**content["system"]), tuple(content["classes"])
        return cls(system, content["data"], content["fingerprint"], classes, content["cut"])


class SystemsFolder:
    """`files` gives the paths and locks that it shares with a run folder."""

    def __init__(self, workdir: str | os.PathLike[str]) -> None:
        self.files = RunFolder(workdir)
        self._listing = self.files.path / _LISTING

    def exists(self) -> bool:
        return storage.lexists(self._listing)

    def check_usable(self) -> None:
        """Refuses a folder in which anything of another's would be replaced."""
        if storage.lexists(self.files.path / "run.json"):
            raise UserError(f"{self.files} holds a training run, which is left as it is. Choose another --workdir.")
        found = [name for name in _FOREIGN if storage.lexists(self.files.path / name)]
        if found and not self.exists():
            raise UserError(
                f"{self.files} has a {found[0]} but no {_LISTING}, so it is not ours. Choose another --workdir."
            )
        self._entries()

    def create(self) -> None:
        """Comes before any scoring, so that a folder that cannot be written costs no work."""
        with self.files.shared_files():
            storage.revise_json(self._listing, lambda: _listing(self._entries()))

    def find(self, system: System, test: Benchmark) -> Answers | None:
        """What the same checkpoint answered before, under any name."""
        for entry in self._entries():
            if (entry.system.checksum, entry.fingerprint) == (system.checksum, test.fingerprint):
                try:
                    return dataclasses.replace(self._read(entry, test), system=system)
                except storage.DamagedError as error:
                    console.warn(f"{error} It is scored again.")
        return None

    def add(self, answers: Answers) -> None:
        """Replaces any that the system has for these pairs. The listing comes last, so it names only whole files."""
        new = _Entry(answers.system, answers.test.name, answers.test.fingerprint, answers.classes, answers.cut)

        def revised() -> dict[str, Any]:
            entries = [
                dataclasses.replace(each, classes=new.classes) if _shares_logits(each, new) else each
                for each in self._entries()
                if not _is_corrected(each.system, new.system)
            ]
            return _listing(dict.fromkeys([*entries, new]))

        with self.files.shared_files():
            for old in dict.fromkeys(each.system for each in self._entries() if each.system != new.system):
                if _is_corrected(old, new.system):
                    console.warn(f"{new.system.name} replaces {old.name} in {self.files}.")
                elif old.name == new.system.name and old.checksum:
                    console.warn(
                        f"{old.name} has changed. {self.files} keeps its earlier scores, as {old.checksum[:6]}."
                    )
            self._save_pairs(answers.test)
            if self._differs(new, answers):
                predictions.save_logits(self._block(new.system), new.fingerprint, answers.logits)
            storage.revise_json(self._listing, revised)

    def make_baseline(self, system: System) -> None:
        def revised() -> dict[str, Any]:
            return _listing(sorted(self._entries(), key=lambda entry: entry.system != system))

        with self.files.shared_files():
            storage.revise_json(self._listing, revised)

    def load(self) -> list[Answers]:
        """Everything in the folder, in the order in which it was added."""

        @functools.cache
        def test_set(name: str, fingerprint: str) -> Benchmark:
            return Benchmark(predictions.load_pairs(self.files, fingerprint, name), fingerprint)

        answers = []
        for entry in self._entries():
            try:
                answers.append(self._read(entry, test_set(entry.data, entry.fingerprint)))
            except storage.DamagedError as error:
                console.warn(f"{error} Score {entry.system.name} on {entry.data} again to have it in the report.")
        if not answers:
            raise UserError(f"{self.files} has no scores yet. Run its `rnli evaluate` command to the end.")
        return answers

    def _entries(self) -> list[_Entry]:
        stored = storage.find_json(self._listing, "scored")
        try:
            return list(map(_Entry.from_json, stored["scored"])) if stored else []
        except (KeyError, TypeError) as error:
            raise UserError(f"{self._listing} is damaged: {error!r}.") from error

    def _block(self, system: System) -> BlockFolder:
        digest = hashlib.sha256(ascii((system.name, system.checksum)).encode()).hexdigest()
        return BlockFolder(self.files.path / "systems" / digest[:16], ())

    def _read(self, entry: _Entry, test: Benchmark) -> Answers:
        block = self._block(entry.system)
        logits = predictions.load_logits(block, entry.fingerprint)
        if logits.shape[1:] != (len(test.pairs), len(entry.classes)):
            raise storage.DamagedError(f"{block.logits(entry.fingerprint)} is damaged: its shape is {logits.shape}.")
        return Answers(entry.system, test, logits, entry.classes, entry.cut)

    def _differs(self, entry: _Entry, answers: Answers) -> bool:
        """From the stored logits, with a warning if there are some."""
        try:
            stored = predictions.load_logits(self._block(entry.system), entry.fingerprint)
        except storage.DamagedError:
            return True
        if differs := not np.array_equal(stored, answers.logits, equal_nan=True):
            console.warn(
                f"These predictions replace those that {entry.system.name} had for {entry.data} in {self.files}."
            )
        return differs

    def _save_pairs(self, test: Benchmark) -> None:
        """Another file of the same pairs may have other categories, or ids. All are kept."""
        pairs, stored = test.pairs, predictions.find_pairs(self.files, test.fingerprint, test.name)
        if stored:
            categories, tags = {**stored.categories, **pairs.categories}, {**stored.tags, **pairs.tags}
            pairs = dataclasses.replace(pairs, categories=categories, tags=tags)
        predictions.write_pairs(self.files, test.fingerprint, pairs)


def _is_corrected(old: System, new: System) -> bool:
    """Whether they are one file or checkpoint, with another order of its classes."""
    return old.name != new.name and len({re.sub(":labels=[^:]*", "", each.name) for each in (old, new)}) == 1


def _shares_logits(one: _Entry, other: _Entry) -> bool:
    return (one.system, one.fingerprint) == (other.system, other.fingerprint)


def _listing(entries: Iterable[_Entry]) -> dict[str, Sequence[Any]]:
    return {"scored": [dataclasses.asdict(entry) for entry in entries]}
