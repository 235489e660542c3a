"""Local folders and `gs://` buckets behind one interface. A file is written whole or not at all."""

# ruff: noqa: F401
from rnli_jax.storage.files import GrowingFile, append, replacing, reporting_write_faults, revise, write_bytes
from rnli_jax.storage.folders import (
    building,
    check_readable,
    lock,
    map_requests,
    remove_folder,
    rename_folder,
    searcher,
    until_stable,
)
from rnli_jax.storage.formats import (
    FORMAT,
    DamagedError,
    check_format,
    find_json,
    read_arrays,
    read_json,
    revise_json,
    versioned,
    write_json,
)
from rnli_jax.storage.locations import (
    Location,
    absolute_path,
    check_url,
    in_bucket,
    is_plain,
    is_url,
    kvstore_spec,
    lexists,
    locate,
    plain_name,
)
