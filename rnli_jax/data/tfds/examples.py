"""The examples of a prepared split on this machine, as records."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import google_crc32c

from rnli_jax.data.columns import Columns, find_columns, names_by_number, warn_if_unlabelled
from rnli_jax.data.files import MAX_LINE_BYTES, located_error
from rnli_jax.data.records import RawPair, ReadRequest, RowError
from rnli_jax.data.tfds.folders import has_array_record
from rnli_jax.util import console
from rnli_jax.util.errors import UserError

CATEGORIES = "categories"  # the feature under which `--to-tfds` nests them

_BATCH = 1024
_LARGEST_EXAMPLE = 4 * MAX_LINE_BYTES  # two sentences at the limit, and whatever else the dataset has


def read_examples(folder: Path, split: str, origin: str, request: ReadRequest, *, is_own: bool) -> list[RawPair]:
    """Reads a split in its stored order, or in that of an `idx` feature, since TFDS shuffles what it prepares.

    Args:
        is_own: Whether `--to-tfds` wrote it. There -1 is a pair with no label; elsewhere it is no consensus.
    """
    import tensorflow_datasets as tfds  # slow to import
    from tensorflow_datasets.proto import tf_example_pb2

    builder = tfds.builder_from_directory(folder)
    info = builder.info
    stored: Iterator[bytes]
    if info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        stored = (record for path in info.splits[split].filepaths for record in _tfrecords(Path(path)))
    elif info.file_format == tfds.core.FileFormat.ARRAY_RECORD and not has_array_record():
        raise UserError(f"{origin} is stored as ArrayRecord files. To read them, run: pip install array-record")
    else:
        stored = _batched(builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES))

    records, order = [], []
    with console.progress(f"reading {origin}", info.splits[split].num_examples, "pair") as bar:
        for number, serialized in enumerate(stored, start=1):
            row = _as_row(tf_example_pb2.Example.FromString(serialized), request.options.language or "en")
            try:
                if number == 1:
                    names = sorted(row)
                    columns = _columns(origin, names, request)
                    label = "" if columns.label is None else names[columns.label]
                    stated = getattr(info.features[label], "names", ()) if label in info.features else ()
                    classes = names_by_number(stated, request) | ({"-1": ""} if is_own else {})
                record = columns.record(f"example {number}", [row.get(name) for name in names])
            except RowError as fault:
                raise located_error(origin, f"example {number}", str(fault)) from None
            records.append(record._replace(label=classes.get(str(record.label), record.label)))
            order.append(row.get("idx"))
            bar.update()
    if len(records) != (count := info.splits[split].num_examples):
        raise UserError(f"{origin} is damaged: {folder.resolve()} holds {len(records):,} of its {count:,} examples.")
    if all(isinstance(index, int) for index in order):
        return [records[row] for row in sorted(range(len(records)), key=lambda row: order[row] or 0)]
    return records


def _columns(origin: str, names: list[str], request: ReadRequest) -> Columns:
    columns = find_columns(names, request)
    nested = [(name.partition("/")[2], index) for index, name in enumerate(names) if name.startswith(f"{CATEGORIES}/")]
    if nested and request.options.categories is None:
        columns = columns._replace(categories=tuple(nested))
    warn_if_unlabelled(origin, names, columns, request)
    return columns


def _as_row(example: Any, language: str) -> dict[str, Any]:
    """The features of a `tf.train.Example`. Read directly, since TFDS decodes text through NumPy, one array a field."""
    row: dict[str, Any] = {}
    for name, feature in example.features.feature.items():
        kind = feature.WhichOneof("kind")
        values = list(getattr(feature, kind).value) if kind else []
        if kind == "bytes_list":
            values = [value.decode(errors="surrogateescape") for value in values]
        row[name] = values[0] if len(values) == 1 else values
    if "question" in row and "sentence" in row and "premise" not in row:  # QNLI asks if the sentence has the answer
        row["premise"], row["hypothesis"] = row.pop("sentence"), row.pop("question")
    if f"premise/{language}" in row and "hypothesis/language" in row:  # XNLI has every language in each example
        row["premise"], row["hypothesis"] = row[f"premise/{language}"], _translation(row, language)
    return row


def _translation(row: Mapping[str, Any], language: str) -> str | None:
    languages, texts = row["hypothesis/language"], row["hypothesis/translation"]
    return dict(zip(languages, texts, strict=True)).get(language) if isinstance(texts, list) else texts


def _batched(source: Any) -> Iterator[bytes]:
    """The serialized examples, fetched in batches, which ArrayRecord does far faster than iterating."""
    for start in range(0, len(source), _BATCH):
        yield from source.__getitems__(range(start, min(start + _BATCH, len(source))))


def tfrecord_checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _tfrecords(path: Path) -> Iterator[bytes]:
    """Reads TFRecord without TensorFlow. A record is a length and the data, each followed by a checksum."""

    def checked(size: int) -> bytes:
        data, stored = stream.read(size), stream.read(4)
        if len(data) < size or stored != tfrecord_checksum(data):
            raise UserError(f"{path} is damaged or cut short before byte {stream.tell():,}.")
        return data

    with path.open("rb") as stream:
        while stream.peek(1):
            (size,) = struct.unpack("<Q", checked(8))
            if size > _LARGEST_EXAMPLE:
                raise located_error(path, f"byte {stream.tell():,}", "the example is longer than the limit of 1 MiB.")
            yield checked(size)
