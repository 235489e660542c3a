"""Sets up libtpu or the CUDA plugin to compile on a machine that may have no accelerator."""

import contextlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rnli_jax.util.errors import missing_extra

_STANDARD_ERROR = 2


@contextlib.contextmanager
def for_tpus() -> Iterator[None]:
    """Must be entered before JAX is imported."""
    if not importlib.util.find_spec("libtpu"):
        raise missing_extra("--topology needs XLA's TPU compiler", "tpu")
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["TPU_SKIP_MDS_QUERY"] = "1"  # or it asks a cloud's metadata server what machine this is
    os.environ["ALLOW_MULTIPLE_LIBTPU_LOAD"] = "1"  # its lock file guards chips, which a compiler never opens
    with tempfile.TemporaryDirectory(prefix="rnli-plan-", ignore_cleanup_errors=True) as logs:
        os.environ.setdefault("TPU_LOG_DIR", logs)
        yield


@contextlib.contextmanager
def for_gpus() -> Iterator[None]:
    """Must be entered before JAX is imported."""
    if not any(map(importlib.util.find_spec, ("jax_cuda12_plugin", "jax_cuda13_plugin"))):
        raise missing_extra("--topology needs XLA's GPU compiler", "cuda")
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # which asks the driver
    # Tuning kernels, and sizing CUB's sort, would both need a GPU.
    flags = "--xla_gpu_autotune_level=0 --xla_gpu_enable_cub_radix_sort=false"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}"
    with silenced_stderr():  # as it loads, the plugin says several times that there is no driver
        importlib.import_module("jax").devices()
    yield


@contextlib.contextmanager
def silenced_stderr() -> Iterator[None]:
    """Discards what native code writes to standard error. Real failures still raise exceptions."""
    sys.stderr.flush()
    kept = os.dup(_STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), _STANDARD_ERROR)
        yield
    finally:
        os.dup2(kept, _STANDARD_ERROR)
        os.close(kept)
