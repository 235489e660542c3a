"""Writing pairs as a TFDS dataset."""

import contextlib
import io
import json
import re
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnli_jax import storage
from rnli_jax.data.label_names import is_nli
from rnli_jax.data.labels import THREE_WAY, TWO_WAY
from rnli_jax.data.pairs import Pairs, label_counts
from rnli_jax.data.records import ReadRequest
from rnli_jax.data.tfds import folders
from rnli_jax.data.tfds.examples import CATEGORIES, tfrecord_checksum
from rnli_jax.data.tfds.reading import PreparedDataset
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

if TYPE_CHECKING:
    from etils import epath


def dataset_name(text: str) -> str:
    """A name that TFDS accepts: lower-case ASCII words, the first of which begins with a letter."""
    name = "_".join(re.findall(r"[a-z0-9]+", text.lower()))
    return name if name[:1].isalpha() else f"pairs_{name}".rstrip("_")


def write_dataset(root: "epath.Path", name: str, splits: Mapping[str, Pairs], description: str) -> "epath.Path":
    """Writes the next version of a dataset, with the splits of the last that are not given again.

    Nothing is overwritten, and the version appears only once it is whole, so jobs may read the dataset meanwhile.
    """
    with folders.reporting_faults(root / name, "written"):
        version = "1.0.0"
        if found := folders.find_prepared(root, name):
            last = PreparedDataset.open(found)
            if not last.is_own:
                raise UserError(f"{root} already has a dataset called {name} from elsewhere. Choose another folder.")
            if replaced := [split for split in last.splits if split in splits]:
                console.warn(
                    f"tfds:{name} gets a new {' and '.join(replaced)}. The old is in tfds:{name}:{found.name}."
                )
            kept = {split: last.read(split, str(found), ReadRequest()) for split in last.splits if split not in splits}
            splits, version = {**kept, **splits}, f"{int(found.name.partition('.')[0]) + 1}.0.0"
        target = root / name / version
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            built = _build(Path(scratch), name, version, splits, description)
            (built / folders.OWN_MARK).write_text(json.dumps(storage.versioned({})))
            for path in sorted(built.iterdir(), key=lambda path: path.name == folders.INFO):
                partial = target / f"{path.name}.partial"
                with path.open("rb") as source, partial.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                partial.replace(target / path.name)
    return target


class _TfrecordWriter:
    """Writes TFRecord files. TFDS's own writer needs TensorFlow."""

    def write(self, path: "epath.PathLike", examples: Iterable[tuple[Any, bytes]]) -> None:
        with Path(path).open("wb") as stream:
            for _, example in examples:
                stream.writelines(part + tfrecord_checksum(part) for part in (struct.pack("<Q", len(example)), example))


def _build(scratch: Path, dataset: str, version: str, splits: Mapping[str, Pairs], description: str) -> Path:
    import tensorflow_datasets as tfds  # slow to import

    whole = Pairs.join(list(splits.values()), dataset)
    classes, used = whole.label_names, label_counts(whole.labels, whole.label_names).keys()
    if is_nli(classes):
        classes = next(space for space in (THREE_WAY, TWO_WAY, classes) if used <= set(space))
    columns = list(whole.categories)
    text = tfds.features.Text
    tags = [tag for tag in ("id", "split") if tag in whole.tags]
    features = {name: text() for name in ("premise", "hypothesis", *tags)}
    features["label"] = tfds.features.ClassLabel(names=classes)
    if columns:
        features[CATEGORIES] = {column: text() for column in columns}

    # TFDS's own `store_as_tfds_dataset` would be shorter, but it imports TensorFlow.
    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
        name = dataset
        VERSION = tfds.core.Version(version)

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(
                builder=self,
                description=description,
                features=tfds.features.FeaturesDict(features),
                disable_shuffling=True,
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {split: self._generate_examples(pairs) for split, pairs in splits.items()}

        def _generate_examples(self, pairs: Pairs) -> Iterator[tuple[int, dict[str, Any]]]:
            kinds = {column: pairs.categories.get(column, [""] * len(pairs)) for column in columns}
            with console.progress(f"writing {pairs.name}", len(pairs), "pair") as bar:
                for row, label in enumerate(pairs.relabelled(classes).labels.tolist()):
                    example = {"premise": pairs.premises[row], "hypothesis": pairs.hypotheses[row], "label": label}
                    example |= {tag: pairs.tags[tag][row] if tag in pairs.tags else "" for tag in tags}
                    if columns:
                        example[CATEGORIES] = {column: values[row] for column, values in kinds.items()}
                    yield row, example
                    bar.update()

        def _example_writer(self) -> Any:  # like the three above, a hook that TFDS documents for subclasses
            return super()._example_writer() if folders.has_array_record() else _TfrecordWriter()

    builder = Builder(data_dir=scratch, file_format=folders.format_to_write())
    tfds.disable_progress_bar()
    with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download and a folder that are not the user's
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return Path(builder.data_dir)
