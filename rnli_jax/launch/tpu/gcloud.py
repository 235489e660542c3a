"""Runs `gcloud`, from any thread."""

import contextlib
import json
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnli_jax.util.errors import UserError

# Connections hang when a laptop sleeps. Creating, deleting and uploading take as long as they take.
_SECONDS = {"ssh": 1800} | dict.fromkeys(("list", "describe", "get-iam-policy", "version", "cat"), 300)
_VERBS = {*_SECONDS, "create", "delete", "scp"}
_LINES_OF_ERROR = 12


class GcloudError(UserError):
    """A command failed, which may be the fault of the network, the cloud or a worker."""


def _command(words: Sequence[str]) -> Sequence[str]:
    """The words up to the verb."""
    return words[: 1 + next(place for place, word in enumerate(words) if word in _VERBS)]


class Gcloud:
    def __init__(self) -> None:
        if not (program := shutil.which("gcloud")):
            raise UserError("There is no gcloud on the PATH. Install the Google Cloud CLI, and run: gcloud auth login")
        self._program = Path(program).absolute()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._cancelled = False
        self._starting = threading.Lock()
        # The first ssh may generate the user's key, which two must not do at once.
        self._first_ssh = threading.Lock()
        self._has_key = False

    def __call__(self, words: Sequence[str], folder: Path | None = None) -> str:
        """The standard output of a command from `calls`, run in a folder."""
        if _command(words)[-1] == "ssh":
            with self._first_ssh:
                if not self._has_key:
                    self._has_key = True
                    return self._run(words, folder)
        return self._run(words, folder)

    def json(self, words: Sequence[str]) -> Any:
        output = self(words)
        try:
            return json.loads(output)
        except ValueError as error:
            raise GcloudError(f"The output of gcloud's {_command(words)[-1]} is not JSON: {output[:200]!r}") from error

    def cancel(self) -> None:
        """Ends the commands under way, and refuses any more."""
        with self._starting:
            self._cancelled = True
            for process in self._running:
                process.terminate()

    def _run(self, words: Sequence[str], folder: Path | None) -> str:
        title = f"gcloud {' '.join(_command(words))}"
        # Files, since the ssh processes of a killed gcloud would hold a pipe open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            with self._starting:
                if self._cancelled:
                    raise GcloudError(f"{title} was cancelled.")
                try:
                    process = subprocess.Popen(
                        [self._program, *words], stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=folder
                    )
                except OSError as error:
                    raise GcloudError(f"Cannot run {self._program}: {error.strerror}.") from error
                self._running.add(process)
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS.get(_command(words)[-1]))
            finally:
                status = process.poll()
                process.kill()
                process.wait()
                with self._starting:
                    self._running.remove(process)
            out.seek(0)
            err.seek(0)
            output, errors = (stream.read().decode(errors="replace") for stream in (out, err))
        if status != 0:
            fault = "gave no answer in time" if status is None else f"failed with status {status}"
            raise GcloudError("\n".join([f"{title} {fault}:", *errors.strip().splitlines()[-_LINES_OF_ERROR:]]))
        return output
