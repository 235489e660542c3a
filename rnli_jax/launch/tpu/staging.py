"""The local files that a sweep reads, and the names that its settings must give them on a worker."""

import os
from pathlib import Path
from typing import Any

from rnli_jax import storage
from rnli_jax.data import readers
from rnli_jax.data.corpora import CORPORA
from rnli_jax.data.sources import load_dataset
from rnli_jax.data.spec import GENERATED, FilePart, NamedPart, Part, TfdsPart, options_of, parse_spec, training_spec
from rnli_jax.data.vectors import NAMED_VECTORS
from rnli_jax.launch import inputs
from rnli_jax.storage import absolute_path
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.settings import AUTO, Settings

_DATA_KEYS = ("data.train", "data.dev", "data.select", "data.test")
_FOLDERS = ("RNLI_DATA_DIR", "TFDS_DATA_DIR")
# Where files from outside the current folder go, under their whole paths.
_OUTSIDE = Path("_root")


class StagedFiles:
    """The local files to upload for a sweep, and what workers must fetch for themselves.

    Attributes:
        files: The source of each file to send, by its path from the job's working folder.
        downloads: The named corpora and vectors, which each worker fetches for itself.
        environment: The variables that workers need.
    """

    def __init__(self) -> None:
        self.files: dict[Path, Path] = {}
        self.downloads: set[str] = set()
        self.environment = {name: os.environ[name] for name in _FOLDERS if storage.is_url(os.environ.get(name, ""))}
        self._specs: dict[str, str] = {AUTO: AUTO}
        self._paths: dict[str, str] = {}

    def add_member(self, member: Settings) -> dict[str, Any]:
        """Stages a member's files, and returns those of its settings that change on a worker."""
        remote: dict[str, Any] = {}
        for key in _DATA_KEYS:
            value = member[key]
            if key == "data.train" and self._spec(meant := training_spec(value)) == meant:
                continue  # a bare name stays as it was typed
            remote[key] = tuple(map(self._spec, value)) if isinstance(value, tuple) else self._spec(value)
        if found := inputs.source_path(member):
            remote[found[0]] = self.add_path(found[1], found[0]) + member[found[0]].removeprefix(found[1])
        elif (source := inputs.source(member)) in NAMED_VECTORS:
            self.downloads.add(source)
        if scores := inputs.bias_file(member):
            remote["method.bias"] = self.add_path(scores.path, "method.bias") + scores.suffix
        if (run := inputs.run_to_start_from(member)) and not inputs.is_in_bucket(run):
            raise UserError(f"train.init_from={run} is on this machine. Copy that run to a bucket, and name it there.")
        return {key: value for key, value in remote.items() if value != member[key]}

    def add_path(self, text: str, origin: str) -> str:
        """Stages a file or a whole folder, and returns its path on a worker: the same, if that is possible."""
        if inputs.is_in_bucket(text):
            return text
        if text not in self._paths:
            source = absolute_path(text)
            if not inputs.exists(text):
                raise UserError(f"{origin} names {text}, which does not exist.")
            stays = not text.startswith(("/", "~")) and ".." not in Path(text).parts
            place = Path(text) if stays else _OUTSIDE.joinpath(*source.parent.resolve().parts[1:], source.name)
            place = Path(os.path.normpath(place))
            if source.is_dir():
                inner = (path.relative_to(source) for path in source.rglob("*") if path.is_file())
                self.files |= {place / path: source / path for path in inner if ".git" not in path.parts}
            else:
                self.files[place] = source
            self._paths[text] = text if stays else str(place)
        return self._paths[text]

    def _spec(self, spec: str) -> str:
        if spec not in self._specs:
            parts = parse_spec(spec)
            moved = [self._part(part) for part in parts]
            self._specs[spec] = spec if moved == parts else "+".join(part.spec for part in moved)
        return self._specs[spec]

    def _part(self, part: Part) -> Part:
        match part:
            case NamedPart() if part.corpus in CORPORA and CORPORA[part.corpus].must_be_built:
                if not self.environment.get("RNLI_DATA_DIR"):
                    console.warn(f"Workers cannot download {part.name}. Keep it in a bucket that RNLI_DATA_DIR names.")
            case NamedPart() if part.corpus not in GENERATED:
                self.downloads.add(part.corpus)
            case TfdsPart():
                self._check_tfds(part)
            case FilePart() if not inputs.is_in_bucket(part.path):
                load_dataset(part.spec)  # so that a bad file is refused before any TPU is paid for
                for file in readers.files_to_read(absolute_path(part.path), options_of(part)):
                    beside = Path(part.path).with_name(file.path.name)  # such as a file of labels
                    self.add_path(str(beside), part.spec)
                return part._replace(path=self.add_path(part.path, part.spec))
        return part

    def _check_tfds(self, part: TfdsPart) -> None:
        if not storage.is_url(options_of(part).dir or self.environment.get("TFDS_DATA_DIR", "")):
            raise UserError(
                f"Workers cannot read {part.spec}, which is not in a bucket. Write it to one with "
                "rnli data SPEC --to-tfds gs://BUCKET/DIR, and use the SPEC which that prints."
            )
