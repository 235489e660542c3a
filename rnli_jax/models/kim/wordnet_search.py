"""Finds WordNet on this machine, or downloads it."""

import os
from pathlib import Path

from rnli_jax import storage
from rnli_jax.data.download import Remote, data_folders, download
from rnli_jax.data.files import reporting_faults
from rnli_jax.data.mirror import local_file, local_folder
from rnli_jax.models.kim.wordnet_database import WordNet
from rnli_jax.models.kim.wordnet_files import FILE_NAMES, read_wordnet
from rnli_jax.util.errors import AbsentData, UserError

VARIABLE = "RNLI_WORDNET"
# The variable's value for running without WordNet.
NO_WORDNET = "none"
DEBIAN_FOLDER = Path("/usr/share/wordnet")
ARCHIVE = Remote("WordNet-3.0.tar.gz", "https://wordnetcode.princeton.edu/3.0/WordNet-3.0.tar.gz")


def is_declined() -> bool:
    return os.environ.get(VARIABLE) == NO_WORDNET


def find_wordnet(checksum: str | None = None) -> WordNet:
    """Reads the first copy found, or the first with the given checksum."""
    others = []
    for path in _copies():
        wordnet = read_wordnet(path)
        if checksum in (None, wordnet.checksum):
            return wordnet
        others.append(str(path))
    raise UserError(f"The WordNet in {' and in '.join(others)} has other contents.")


def _copies() -> list[Path]:
    """The copies here, or else a download. A folder that the user names has no fallback, so a typo is an error."""
    if is_declined():
        raise AbsentData(f"{VARIABLE} is {NO_WORDNET}.")
    if named := os.environ.get(VARIABLE):
        if not (copies := _copies_in(storage.locate(named))):
            raise UserError(f"{VARIABLE}={named} is not a folder with WordNet's {FILE_NAMES[0]} or {ARCHIVE.filename}.")
    else:
        copies = [path for folder in (DEBIAN_FOLDER, *data_folders("wordnet")) for path in _copies_in(folder)]
    return copies or [download(ARCHIVE, "wordnet")]


def _copies_in(folder: storage.Location) -> list[Path]:
    """The copies in a folder: loose database files, an unpacked archive, or the archive itself."""
    archive, places = folder / ARCHIVE.filename, (folder, folder / "dict", folder / "WordNet-3.0" / "dict")
    with reporting_faults(folder):
        copies = [local_folder(place, FILE_NAMES) for place in places if (place / FILE_NAMES[0]).exists()]
        return [*copies, local_file(archive)] if archive.exists() else copies
