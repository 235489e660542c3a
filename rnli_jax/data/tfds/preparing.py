"""Having TFDS download and prepare a dataset of its catalogue."""

import contextlib
import difflib
import importlib.util
import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rnli_jax import storage
from rnli_jax.data.cache import locked, private_folder
from rnli_jax.data.tfds import folders
from rnli_jax.util import console
from rnli_jax.util.errors import AbsentData, UserError
from rnli_jax.util.offline import is_offline

if TYPE_CHECKING:
    from etils import epath


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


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
            builder = tfds.builder(dataset, data_dir=data_dir, file_format=folders.format_to_write())
        except (ValueError, AssertionError) as error:  # how TFDS refuses a config or a version
            raise UserError(f"{absent}, and TFDS cannot make it: {error}") from error
        try:
            with locked(private_folder("tfds") / name, f"prepare {name}"), contextlib.redirect_stdout(sys.stderr):
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except (OSError, tfds.download.DownloadError) as error:
            raise AbsentData(f"{absent}, and it could not be downloaded: {error}") from error
        except Exception as error:  # each dataset has code of its own
            raise UserError(f"{absent}, and TFDS failed to prepare it ({type(error).__name__}: {error}).") from error
