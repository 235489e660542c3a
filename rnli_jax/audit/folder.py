"""An audit's folder: its page, its JSON and the hard subsets. No file that an audit did not write is touched."""

import contextlib
import json
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from rnli_jax import storage
from rnli_jax.audit.analysis import Audit
from rnli_jax.audit.presentation import audit_page
from rnli_jax.audit.sets import AuditSets, class_counts
from rnli_jax.audit.shortcuts import SHORTCUTS
from rnli_jax.data import summary
from rnli_jax.data.columns import find_columns
from rnli_jax.data.dataset import Dataset
from rnli_jax.data.label_names import is_nli
from rnli_jax.data.label_reading import are_read_as_own
from rnli_jax.data.options import typed
from rnli_jax.data.pairs import label_counts
from rnli_jax.data.records import ReadRequest, RowError
from rnli_jax.data.spec import FilePart, parse_spec
from rnli_jax.reporting.formats import page
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

PAGE, RESULTS = "report.html", "audit.json"
_TRAIN = "train_part.jsonl"
_HARD = {name: {role: f"{each.hard}_{role}.jsonl" for role in ("dev", "test")} for name, each in SHORTCUTS.items()}
_SETS = (_TRAIN, *(file for files in _HARD.values() for file in files.values()))
_NAMES = (PAGE, *_SETS)
_FIELDS = ("id", "premise", "hypothesis", "label")


class AuditFolder:
    def __init__(self, workdir: str, specs: Iterable[str]) -> None:
        """Refuses at once a folder in which the audit of these SPECs would replace something."""
        if not workdir:
            raise UserError("--workdir must be a local path or a gs:// URL, not ''.")
        self.path = storage.locate(workdir)
        self._typed = workdir
        with storage.reporting_write_faults(self.path):
            if isinstance(self.path, Path):
                self._check_disk(self.path, specs)
            self._own_files()

    def _check_disk(self, path: Path, specs: Iterable[str]) -> None:
        if any(each.is_file() for each in (path, *path.parents)):
            raise UserError(f"{self._typed} cannot be a folder: a file is in the way. Choose another --workdir.")
        parts = (part for spec in specs for part in parse_spec(spec) if isinstance(part, FilePart))
        read = {os.path.realpath(storage.absolute_path(part.path)) for part in parts}
        for name in _SETS:
            if os.path.realpath(path / name) in read:
                raise UserError(
                    f"The audit would replace {self.shown(name)}, which it reads. Choose another --workdir."
                )

    def shown(self, name: str) -> str:
        return os.path.join(self._typed, name)  # noqa: PTH118 (a Path would drop a slash of a URL)

    def _own_files(self) -> set[str]:
        """The files that an earlier audit wrote here. Refuses a folder where others would be replaced."""
        if (self.path / "run.json").exists():
            raise UserError(f"{self._typed} is a run folder, with a report of its own. Choose another --workdir.")
        own = set()
        if (self.path / RESULTS).exists():
            try:
                listed = storage.read_json(self.path / RESULTS, "biased", "files")["files"]
                own = {name for name in _NAMES if name in listed}
            except (UserError, TypeError) as error:
                raise UserError(
                    f"{self.shown(RESULTS)} is not an audit's. Choose another --workdir. {error}"
                ) from error
        for name in _NAMES:
            if name not in own and (self.path / name).exists():
                raise UserError(f"{self._typed} has a {name} that no audit wrote. Choose another --workdir.")
        return own

    def check_same_inputs(self, sets: AuditSets) -> None:
        """Refuses to replace an audit of other data, since a run may have been scored on its subsets."""
        if not (self.path / RESULTS).exists():
            return
        earlier, wanted = storage.read_json(self.path / RESULTS, "sets")["sets"], sets.to_json()

        def is_same(role: str) -> bool:
            keys = ["fingerprint"] if "fingerprint" in earlier[role] else ["data", "n", "labels"]
            return all(earlier[role][key] == wanted[role][key] for key in keys)

        if earlier.keys() != wanted.keys() or not all(map(is_same, wanted)):
            raise UserError(
                f"{self._typed} holds an audit of other data, or of another split of it. Choose another --workdir."
            )

    def write(self, audit: Audit) -> list[str]:
        """Replaces any earlier audit of the same data, and returns what to tell the user of the subsets."""
        subsets = _subsets(audit)
        files = {file: json_lines(dataset) for file, dataset in subsets.items()}
        report = audit_page(audit, list(_advice(audit, subsets, str, audit.sets.short)))
        files[PAGE] = page.page_text(report, {}, None).encode()

        results = audit.to_json()
        with storage.reporting_write_faults(self.path):
            stale = self._own_files() - files.keys()
            # Listed before they are written, so that a kill leaves no file that the next audit would not know.
            storage.write_json(self.path / RESULTS, {**results, "files": sorted({*stale, *files})})
            for name, content in files.items():
                storage.write_bytes(self.path / name, content)
            for name in stale:
                with contextlib.suppress(FileNotFoundError):
                    (self.path / name).unlink()
            storage.write_json(self.path / RESULTS, {**results, "files": sorted(files)})
        return list(_advice(audit, subsets, self.shown, str))


def _advice(
    audit: Audit, subsets: Mapping[str, Dataset], shown: Callable[[str], str], named: Callable[[str], str]
) -> Iterator[str]:
    """Describes the subsets and how to train with them. `shown` formats a file's name, and `named` a SPEC."""
    for name, roles in audit.hard.items():
        for role in roles:
            if (file := _HARD[name][role]) not in subsets:
                yield f"The {SHORTCUTS[name].adjective} classifier misses no new {role} pair, so there is no {file}."
                continue
            counts = class_counts(subsets[file])
            labels = ", ".join(f"{count:,} {label}" for label, count in counts.items())
            lone = " With one label, it favours a model that always gives that answer." * (len(counts) == 1)
            yield f"{shown(file)} has {counted(len(subsets[file]), 'pair')}: {labels}.{lone}"
    if _TRAIN in subsets:
        yield f"{shown(_TRAIN)} is {audit.sets.label} without the held-out pairs."
    leading = next(iter(audit.overall.shortcuts or SHORTCUTS))
    files = {"train": _TRAIN, **_HARD[leading]}
    specs = {role: shown(file) + spec_options(subsets[file]) for role, file in files.items() if file in subsets}
    if "test" not in specs:
        return
    keys = {
        "train": specs.get("train") or named(audit.sets.specs["train"]),
        "dev": named(audit.sets.specs.get("dev", "")),
        "select": specs.get("dev"),
        "test": specs["test"],
    }
    flags = [f"--config.data.{key}={spec}" for key, spec in keys.items() if spec]
    aim = "select on one hard subset and score on the other" if "dev" in specs else "score on the hard subset"
    yield f"To {aim}, add to a training command: {shlex.join(flags)}"


def _subsets(audit: Audit) -> dict[str, Dataset]:
    """The sets to write, by file. An empty subset is left out, since its file could not be read back."""
    sets = audit.sets
    hard = {
        _HARD[name][role]: sets.by_role[role].take(np.flatnonzero(rows))
        for name, roles in audit.hard.items()
        for role, rows in roles.items()
        if rows.any()
    }
    return {_TRAIN: sets.by_role["train"], **hard} if hard and "train" not in sets.specs else hard


def _categories(dataset: Dataset) -> dict[str, Sequence[str]]:
    """The category columns, renamed where one called `label` or `text1`, say, would be read as that field."""

    def name(column: str) -> str:
        try:
            find_columns([*_FIELDS, column], ReadRequest())
        except RowError:
            return f"category_{column}"
        return f"category_{column}" if column in _FIELDS else column

    return {name(column): values for column, values in dataset.pairs.categories.items()}


def spec_options(dataset: Dataset) -> str:
    """The options that reading the file back needs: for unusual category columns, and labels such as `true`."""
    columns, options = _categories(dataset), ""
    if len(find_columns([*_FIELDS, *columns], ReadRequest()).categories) < len(columns):
        options += f":categories={'/'.join(map(typed, columns))}"
    counts = label_counts(dataset.labels, dataset.label_names)
    if not is_nli(dataset.label_names) and not are_read_as_own(counts):
        options += f":labels={'/'.join(f'{typed(name)}={typed(name)}' for name in dataset.label_names)}"
    return options


def json_lines(dataset: Dataset) -> bytes:
    """The pairs as a file that `rnli` reads back with the same ids, text, labels and categories."""
    columns = _categories(dataset)
    rows = (
        row | {column: values[index] for column, values in columns.items()}
        for index, row in enumerate(summary.rows(dataset.pairs))
    )
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows).encode()
