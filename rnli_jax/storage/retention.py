"""A bucket may keep, and bill, what is deleted from it. There, large checkpoints are saved less often."""

import functools

from rnli_jax.storage import access
from rnli_jax.storage.bucket_path import BucketPath

_GIB = 1 << 30
_LONGEST_MINUTES = 60.0


@functools.cache
def keeps_deleted(bucket: str) -> bool:
    """Whether soft delete or versioning is on. A bucket that will not say has Google's default, which is on."""
    from google.api_core import exceptions as api

    client = access.client()
    with access.reporting_faults(BucketPath(bucket), "list"):
        try:
            settings = client.get_bucket(bucket, retry=access.retry())
            return bool(settings.soft_delete_policy.retention_duration_seconds or settings.versioning_enabled)
        except api.Forbidden:
            pass
        # roles/storage.objectAdmin cannot read the settings. But only a bucket with soft delete allows this listing.
        try:
            list(client.list_blobs(bucket, soft_deleted=True, max_results=1, retry=access.retry()))
        except (api.BadRequest, api.Forbidden) as error:
            return isinstance(error, api.Forbidden)
        return True


def minutes_between_saves(folder: object, minutes: float, checkpoint_bytes: int) -> float:
    """The least time between periodic saves in a folder, for `train.checkpoint_minutes=minutes`.

    Where deleted checkpoints are billed, it is `minutes` for each GiB of one, up to an hour.
    """
    stretched = min(minutes * checkpoint_bytes / _GIB, _LONGEST_MINUTES)
    if stretched > minutes and isinstance(folder, BucketPath) and keeps_deleted(folder.bucket):
        return stretched
    return minutes
