"""Whether a bucket may be contacted, and how.

This package, Orbax and TFDS all use gcsfs. Orbax also moves arrays through TensorStore.
"""

import functools
import importlib.util
import ipaddress
import logging
import os
import re
import textwrap
import threading
import urllib.parse
from collections.abc import Callable
from typing import Any

from rnli_jax.util.errors import UserError, missing_extra
from rnli_jax.util.offline import is_offline

SCHEME = "gs://"
RETRY_SECONDS = 120.0  # after transient errors

_EMULATOR = "STORAGE_EMULATOR_HOST"
_MAKING_CLIENT = threading.Lock()


class ChangedError(Exception):
    """A conditional request was refused, since another job has written the object."""


class DeniedError(UserError):
    """The credentials lack a permission."""


def _emulator() -> str | None:
    address = os.environ.get(_EMULATOR, "").rstrip("/")
    return (address if "://" in address else f"http://{address}") if address else None


def _is_loopback(address: str) -> bool:
    try:
        host = urllib.parse.urlsplit(address).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_forbidden() -> bool:
    return is_offline() and not _is_loopback(_emulator() or "")


def emulator_environment(address: str) -> dict[str, str]:
    """Variables that point every client at an emulator, and keep it from asking Google for credentials or data."""
    return {
        _EMULATOR: address,
        "TENSORSTORE_GCS_HTTP_URL": address,
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        # Orbax asks for a bucket's kind by gRPC, which ignores the emulator, unless it finds no credentials.
        "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
        "NO_GCE_CHECK": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "EPATH_USE_TF": "0",
    }


def prepare(url: str) -> None:
    """Sets up every client for the whole process, or refuses the URL. It makes no connection."""
    if is_forbidden():
        raise UserError(f"{url} is in a bucket, and RNLI_OFFLINE forbids contacting it.")
    if importlib.util.find_spec("gcsfs") is None:
        raise missing_extra(f"{url} needs gcsfs", "gcs")
    import fsspec.config

    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")  # which would probe the metadata server
    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # it logs a traceback with each error that it raises
    options = fsspec.config.conf.setdefault("gcs", {})
    # gcsfs would remember each listing for good, and so miss what TensorStore and the other processes write.
    options["use_listings_cache"] = False
    if address := _emulator():
        os.environ.update(emulator_environment(address))
        options["token"] = "anon"


@functools.cache
def _filesystem(emulator: str | None) -> Any:
    from gcsfs.core import GCSFileSystem  # an extra

    # With no method named, gcsfs would go on anonymously where it finds no credentials.
    return GCSFileSystem(token="anon" if emulator else "google_default", use_listings_cache=False)


def request(url: object, action: str, call: Callable[[Any], Any]) -> Any:
    """Calls `call` with the gcsfs file system, and retries it after transient errors.

    A missing object is a `FileNotFoundError`. Any other failure is a `UserError`, so none is mistaken for absence.
    """
    from gcsfs.retry import GenerationMismatchError, is_retriable
    from google.api_core.retry import Retry
    from google.auth.exceptions import DefaultCredentialsError

    try:
        with _MAKING_CLIENT:  # or each of several threads would look for credentials
            filesystem = _filesystem(_emulator())
        return Retry(is_retriable, maximum=15, timeout=RETRY_SECONDS)(call)(filesystem)
    except (FileExistsError, GenerationMismatchError) as error:
        raise ChangedError(url) from error
    except FileNotFoundError as error:
        if action in ("list", "write"):
            raise UserError(f"Cannot {action} {url}: there is no such bucket.") from error
        raise FileNotFoundError(2, "No such object", str(url)) from error
    except DefaultCredentialsError as error:
        raise UserError(
            f"Cannot {action} {url}: there are no Google credentials. Run: gcloud auth application-default login"
        ) from error
    except Exception as error:  # gcsfs's own, aiohttp's and google-auth's
        cause = error.__cause__ or error
        gist = textwrap.shorten(re.sub(r"\S*://\S*", "", str(cause)), 240) or type(cause).__name__
        if str(cause).startswith("Forbidden") or getattr(cause, "code", None) == 401:
            raise DeniedError(f"Cannot {action} {url}: access is denied ({gist}).") from error
        if is_retriable(cause):
            gist = f"the storage service keeps failing ({gist}). Run the same command again later"
        raise UserError(f"Cannot {action} {url}: {gist}.") from error
