"""Finding and reading the split that `tfds:NAME[:SPLIT]` names."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING

from rnli_jax import storage
from rnli_jax.data.label_names import label_key, nli_name
from rnli_jax.data.layouts import WHOLE
from rnli_jax.data.pairs import Pairs
from rnli_jax.data.records import ReadRequest, collect
from rnli_jax.data.spec import TfdsPart, options_of
from rnli_jax.data.tfds import folders
from rnli_jax.data.tfds.examples import read_examples
from rnli_jax.util.errors import UserError, suggest

if TYPE_CHECKING:
    from etils import epath

STORED_WHOLE = "whole"  # TFDS keeps the name `all` for itself

# For each role, the splits that can play it, best first. MultiNLI's test labels are not public.
_ROLES = {"dev": ("dev", "dev_matched"), "test": ("dev_mismatched", "test")}
_WITHHELD_TEST_LABELS = ("glue", "super_glue")


@dataclasses.dataclass(frozen=True)
class PreparedDataset:
    """One version of a dataset."""

    folder: "epath.Path"
    splits: list[str]
    filenames: list[str]

    @classmethod
    def open(cls, folder: "epath.Path") -> "PreparedDataset":
        with folders.reporting_faults(folder):
            splits = [split["name"] for split in json.loads((folder / folders.INFO).read_bytes())["splits"]]
            return cls(folder, splits, sorted(path.name for path in folder.iterdir()))

    @property
    def is_own(self) -> bool:
        return folders.OWN_MARK in self.filenames

    def find_split(self, wanted: str) -> str | None:
        """The dataset's name for a split, if it has it. `dev` and `validation` are synonyms."""
        names = (wanted, wanted.replace("dev", "validation"), wanted.replace("validation", "dev"))
        return next((name for name in (*names, STORED_WHOLE * (wanted == WHOLE)) if name in self.splits), None)

    def fetch(self, split: str) -> list[Path]:
        """The split's shards and the files that describe the dataset, in one folder on this machine."""
        names = [name for name in self.filenames if f"-{split}." in name or name.endswith((".json", ".txt"))]
        with folders.reporting_faults(self.folder):
            local = folders.local_copy(self.folder, names)
        return [local / name for name in names]

    def read(self, split: str, origin: str, request: ReadRequest) -> Pairs:
        with folders.reporting_faults(self.folder), storage.plain_name(self.fetch(split)[0].parent) as folder:
            records = read_examples(folder, split, origin, request, is_own=self.is_own)
        if self.is_own:  # its classes may have names that need the `labels` option, such as true and false
            names = sorted({str(record.label) for record in records} - {""})
            stated = {label_key(name): name for name in names if not nli_name(name)} | dict(request.options.labels)
            request = request.with_options(labels=tuple(stated.items()))
        return collect(records, origin, request)


def open_prepared(part: TfdsPart) -> PreparedDataset:
    """Opens a dataset, after preparing it if necessary."""
    root = folders.data_root(options_of(part).dir)
    with folders.reporting_faults(root):
        if (folder := folders.find_prepared(root, part.dataset)) is None:
            folders.prepare(root, part.dataset)
            folder = folders.find_prepared(root, part.dataset)
    if folder is None:
        raise UserError(f"TFDS prepared {part.dataset}, but it is not in {root}.")
    return PreparedDataset.open(folder)


def settled(part: TfdsPart, prepared: PreparedDataset | None = None) -> TfdsPart:
    """The part with the dataset's own name for its split. A bare name means the test split, or the only one."""
    prepared = prepared or open_prepared(part)
    wanted = part.split or (prepared.splits[0] if len(prepared.splits) == 1 else "test")
    if (split := prepared.find_split(wanted)) is None:
        raise UserError(f"tfds:{part.dataset} has no split called {wanted}. {suggest(wanted, prepared.splits)}")
    return part._replace(split=split)


def sibling(part: TfdsPart, role: str) -> TfdsPart | None:
    """The labelled split of the same dataset that serves as `dev` or `test`, or that has the given name."""
    if part.split == STORED_WHOLE:
        return None
    prepared = open_prepared(part)
    withheld = part.dataset.partition(":")[0].partition("/")[0] in _WITHHELD_TEST_LABELS
    for name in _ROLES.get(role, (role,)):
        if (split := prepared.find_split(name)) and not (withheld and split == "test"):
            return part._replace(split=split)
    return None
