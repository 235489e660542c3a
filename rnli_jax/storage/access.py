"""Whether a bucket may be contacted, and how.

There are three clients. Ours is google-cloud-storage, which has conditional writes. Orbax and TFDS list and write
small files through gcsfs, and Orbax moves arrays through TensorStore.
"""

import contextlib
import functools
import importlib.util
import ipaddress
import os
import textwrap
import threading
import urllib.parse
from collections.abc import Iterator
from typing import Any

from rnli_jax.util.errors import UserError, missing_extra
from rnli_jax.util.offline import is_offline

SCHEME = "gs://"
# How long a request is retried after faults that may pass.
PATIENCE_SECONDS = 120.0

_EMULATOR = "STORAGE_EMULATOR_HOST"
_MAKING_CLIENT = threading.Lock()


class ChangedError(Exception):
    """A conditional request was refused, since another job has written the object."""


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
    """What keeps every client to an emulator. Some would still ask Google for credentials, or for the data itself."""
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
    if importlib.util.find_spec("gcsfs") is None:  # which needs the others
        raise missing_extra(f"{url} needs gcsfs and google-cloud-storage", "gcs")
    import fsspec.config

    options = fsspec.config.conf.setdefault("gcs", {})
    # gcsfs would remember each listing for good, and so miss what TensorStore and the other processes write.
    options["use_listings_cache"] = False
    if address := _emulator():
        os.environ.update(emulator_environment(address))
        options["token"] = "anon"


def client() -> Any:
    with _MAKING_CLIENT:  # or each of several threads would look for credentials
        return _client(_emulator())


@functools.cache
def _client(emulator: str | None) -> Any:
    from google.cloud import storage  # an extra

    return storage.Client(project=None)  # objects need no project, and a user's credentials may name none


def retry() -> Any:
    from google.cloud.storage.retry import DEFAULT_RETRY

    return DEFAULT_RETRY.with_delay(initial=0.25, maximum=15).with_timeout(PATIENCE_SECONDS)


@contextlib.contextmanager
def reporting_faults(url: object, action: str) -> Iterator[None]:
    """A missing object is a `FileNotFoundError`. Any other fault is a `UserError`, so none passes for absence."""
    import requests
    import urllib3
    from google.api_core import exceptions as api
    from google.auth import exceptions as auth
    from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

    refusal = f"Cannot {action} {url}"
    passing = (api.RetryError, api.ServerError, auth.TransportError, DataCorruption, InvalidResponse, ConnectionError)
    try:
        yield
    except api.PreconditionFailed as error:
        raise ChangedError(url) from error
    except api.NotFound as error:
        if action in ("list", "write"):
            raise UserError(f"{refusal}: there is no such bucket.") from error
        raise FileNotFoundError(2, "No such object", str(url)) from error
    except auth.DefaultCredentialsError as error:
        raise UserError(
            f"{refusal}: there are no Google credentials. Run: gcloud auth application-default login"
        ) from error
    except (api.Forbidden, api.Unauthorized) as error:
        raise UserError(f"{refusal}: access is denied ({_gist(error)}).") from error
    except (*passing, requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise UserError(
            f"{refusal}: the storage service keeps failing ({_gist(error)}). Run the same command again later."
        ) from error
    except (api.GoogleAPIError, auth.GoogleAuthError) as error:
        raise UserError(f"{refusal}: {_gist(error)}.") from error


def _gist(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    if (response := getattr(error, "response", None)) is not None and not hasattr(error, "message"):
        return f"{response.status_code} {response.reason}"
    words = (word for word in str(error).split() if "://" not in word)
    return textwrap.shorten(" ".join(words), 240) or type(error).__name__
