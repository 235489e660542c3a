"""A bucket may keep, and bill, what is deleted from it. There, large checkpoints are saved less often."""

import contextlib
import functools

from rnli_jax.storage import access
from rnli_jax.storage.bucket_path import BucketPath
from rnli_jax.util.errors import UserError

_GIB = 1 << 30
_LONGEST_MINUTES = 60.0


@functools.cache
def keeps_deleted(bucket: str) -> bool:
    """Whether soft delete or versioning is on. If that cannot be read, it is taken to be on, as by default."""
    url = BucketPath(bucket)
    with contextlib.suppress(access.DeniedError):
        settings = access.request(url, "list", lambda gcs: gcs.call("GET", "b/{}", bucket, json_out=True))
        seconds = int(settings.get("softDeletePolicy", {}).get("retentionDurationSeconds", 0))
        return bool(seconds or settings.get("versioning", {}).get("enabled"))
    # roles/storage.objectAdmin cannot read the settings. But only a bucket with soft delete allows this listing.
    try:
        access.request(url, "list", lambda gcs: gcs.call("GET", "b/{}/o", bucket, softDeleted="true", maxResults=1))
    except UserError as error:  # gcsfs gives a bad request in either of two forms
        return not (isinstance(error.__cause__, ValueError) or getattr(error.__cause__, "code", None) == 400)
    return True


def minutes_between_saves(folder: object, minutes: float, checkpoint_bytes: int) -> float:
    """The least time between periodic saves in a folder, for `train.checkpoint_minutes=minutes`.

    Where deleted checkpoints are billed, it is `minutes` for each GiB of one, up to an hour.
    """
    stretched = min(minutes * checkpoint_bytes / _GIB, _LONGEST_MINUTES)
    if stretched > minutes and isinstance(folder, BucketPath) and keeps_deleted(folder.bucket):
        return stretched
    return minutes
