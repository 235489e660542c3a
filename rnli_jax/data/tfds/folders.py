"""Finding or preparing a dataset's folder, `ROOT/NAME[/CONFIG]/VERSION`, on a disk or in a bucket."""

import contextlib
import difflib
import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rnli_jax import storage
from rnli_jax.data.cache import locked, private_folder
from rnli_jax.data.mirror import keep_copy
from rnli_jax.storage import absolute_path, access
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.offline import is_offline

if TYPE_CHECKING:
    from etils import epath

INFO = "dataset_info.json"  # written last, so a version that has it is whole
OWN_MARK = "rnli_jax.json"  # in the datasets that `--to-tfds` wrote

_VERSION = re.compile(r"\d+\.\d+\.\d+")


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def has_array_record() -> bool:
    """Whether ArrayRecord is installed. TFDS installs it only on Linux."""
    return importlib.util.find_spec("array_record") is not None


def format_to_write() -> str:
    """ArrayRecord if possible, since others need TensorFlow for TFRecord. TFDS's Parquet writer loses examples."""
    return "array_record" if has_array_record() else "tfrecord"


def data_root(chosen: str | None) -> "epath.Path":
    """The folder that was chosen, or else the one that TFDS itself uses."""
    from etils import epath  # slow to import, and only needed for TFDS

    root = chosen or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    if not storage.is_url(root):
        return epath.Path(absolute_path(root))
    if not root.startswith(("gs://", "s3://", "az://")):
        raise UserError(f"{root} is neither a folder nor a bucket (gs://, s3:// or az://).")
    is_google = root.startswith(access.SCHEME)
    if access.is_forbidden() if is_google else is_offline():
        raise AbsentData(f"{root} is in a bucket, and RNLI_OFFLINE forbids contacting it.")
    if is_google:
        access.prepare(root)
    return epath.Path(root)


@contextlib.contextmanager
def reporting_faults(folder: object, action: str = "read") -> Iterator[None]:
    """Turns the assorted errors of TFDS, protobuf, ArrayRecord and bucket clients into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The TFDS dataset in {folder} cannot be {action} ({type(error).__name__}: {cause})."
        ) from error


def versions(folder: "epath.Path") -> list["epath.Path"]:
    """The whole versions of a dataset or of one of its configs, oldest first."""
    found = [child for child in _children(folder) if _VERSION.fullmatch(child.name) and (child / INFO).exists()]
    return sorted(found, key=lambda child: tuple(map(int, child.name.split("."))))


def find_prepared(root: "epath.Path", dataset: str) -> "epath.Path | None":
    """The folder of `NAME[/CONFIG][:VERSION]`. The defaults are TFDS's: the default config and the newest version."""
    name, _, version = dataset.partition(":")
    folder = root / name
    found = versions(folder)
    if not found and (configs := sorted(child.name for child in _children(folder) if versions(child))):
        metadata = folder / ".config" / "metadata.json"
        default = json.loads(metadata.read_bytes()).get("default_config_name") if metadata.exists() else None
        if default not in configs:
            raise UserError(f"{folder} has the configs {', '.join(configs)}. Name one: tfds:{name}/{configs[0]}.")
        found = versions(folder / default)
    return next((each for each in reversed(found) if version in ("", each.name)), None)


def prepare(root: "epath.Path", dataset: str) -> None:
    """Prepares `NAME[/CONFIG][:VERSION]`, or says how to."""
    import tensorflow_datasets as tfds  # slow to import

    name = dataset.partition(":")[0].partition("/")[0]
    absent = f"tfds:{dataset} is not prepared in {root}"
    # Community datasets are listed in a bucket, which must not be contacted.
    if name not in (catalogue := tfds.list_builders(with_community_datasets=False)):
        nearest = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, catalogue, n=1))
        raise UserError(
            f"{absent}, and TFDS has no dataset of that name.{nearest} "
            "If it is in another folder, set TFDS_DATA_DIR or add :dir=FOLDER."
        )
    call = f"builder({json.dumps(dataset)}, data_dir={json.dumps(str(root))}).download_and_prepare()"
    script = shlex.quote(f"import tensorflow_datasets as tfds; tfds.{call}")
    advice = f"To prepare it, run: pip install tensorflow && python -c {script}"
    if is_offline():
        raise AbsentData(f"{absent}, and RNLI_OFFLINE forbids downloading it. {advice}")
    if not has_tensorflow():
        raise AbsentData(f"{absent}, and TFDS needs TensorFlow to prepare it, though not to read it. {advice}")

    console.note(f"preparing tfds:{dataset} in {root}")
    with contextlib.ExitStack() as stack:
        data_dir: epath.PathLike = root
        if not storage.is_url(str(root)):
            root.mkdir(parents=True, exist_ok=True)
            data_dir = stack.enter_context(storage.plain_name(Path(root)))
        try:
            builder = tfds.builder(dataset, data_dir=data_dir, file_format=format_to_write())
        except (ValueError, AssertionError) as error:  # how TFDS refuses a config or a version
            raise UserError(f"{absent}, and TFDS cannot make it: {error}") from error
        try:
            with locked(private_folder("tfds") / name, f"prepare {name}"), contextlib.redirect_stdout(sys.stderr):
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except (OSError, tfds.download.DownloadError) as error:
            raise AbsentData(f"{absent}, and it could not be downloaded: {error}") from error
        except Exception as error:  # each dataset has code of its own
            raise UserError(f"{absent}, and TFDS failed to prepare it ({type(error).__name__}: {error}).") from error


def local_copy(folder: "epath.Path", names: Sequence[str]) -> Path:
    """A folder on this machine with the named files. Those from a bucket are fetched again only when they change."""
    if not storage.is_url(str(folder)):
        return Path(folder)
    mirror = private_folder("tfds") / hashlib.sha256(str(folder).encode()).hexdigest()[:24]

    def fetch(name: str, copy: IO[bytes]) -> None:
        with reporting_faults(folder), (folder / name).open("rb") as source:
            shutil.copyfileobj(source, copy)

    for name in names:
        status, stamp = (folder / name).stat(), mirror / f".{name}.stamp"
        keep_copy(mirror / name, stamp, f"{status.length} {status.mtime}", status.length, partial(fetch, name))
    return mirror


def _children(folder: "epath.Path") -> list["epath.Path"]:
    return list(folder.iterdir()) if folder.is_dir() else []
