"""Settings of the whole process that make training fast. The command and `rnli_jax.train` both make them."""

import contextlib
import ctypes
import importlib.util
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rnli_jax.config import components
from rnli_jax.data.cache import private_folder
from rnli_jax.util.settings import Settings

_WIDE = 1024  # units at which kept memory would raise the peak by hundreds of MB
_MANY_MEMBERS = 100
_MOST_DEVICES = 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# What glibc's own thresholds rise to once a program has freed large buffers.
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}
# Of a GPU's memory, in place of JAX's three quarters. The rest is for CUDA's context, cuBLAS and NCCL.
GPU_SHARE = 0.9


def _model(settings: Settings) -> Any:
    return components.find("model", settings["model.name"]).value


def has_only_a_cpu() -> bool:
    """Whether there is no accelerator, as far as can be told without starting JAX."""
    plugins = map(importlib.util.find_spec, ("jax_plugins", "libtpu"))
    return os.environ.get("JAX_PLATFORMS") == "cpu" or not any(plugins)


def _tune_allocator(options: Mapping[int, int]) -> None:
    chosen = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if has_only_a_cpu() and platform.libc_ver()[0] == "glibc" and not chosen:
        libc = ctypes.CDLL(None)
        for option, value in options.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)


def use_compilation_cache() -> None:
    """Keeps compiled programs from one command to the next, unless JAX has been given a folder for that already."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        with contextlib.suppress(OSError, UnicodeError):  # XLA takes only UTF-8 paths
            compilation_cache.set_cache_dir(str(private_folder("xla")).encode().decode())
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def prepare_devices(members: Sequence[Settings]) -> None:
    """Makes the choices that JAX reads as it starts. After that, it changes nothing."""
    import jax

    if not has_only_a_cpu():
        if "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # the same setting's other name
            os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", str(GPU_SHARE))
        return
    # A device for each core, since the products of a large sweep of tiny models are too small for XLA to share out.
    chosen = jax.config.jax_num_cpu_devices > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")  # type: ignore[attr-defined]
    wanted = len(members) >= _MANY_MEMBERS and all(_model(each).tiny_products for each in members)
    if wanted and not chosen and not jax.distributed.is_initialized():
        with contextlib.suppress(RuntimeError):  # JAX has started already
            jax.config.update("jax_num_cpu_devices", min(os.cpu_count() or 1, _MOST_DEVICES))
    else:
        # Only the main thread's heap can keep a large buffer, and this has XLA allocate a step's there.
        jax.config.update("jax_cpu_enable_async_dispatch", False)


def _agree_on_the_cache() -> None:
    """GPU processes tune their kernels together, so one that found a program in its cache would hang the rest."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.process_count() > 1 and jax.default_backend() == "gpu":
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()


@contextlib.contextmanager
def tuned_for(members: Sequence[Settings]) -> Iterator[None]:
    """Tunes the process while these members train. It starts JAX.

    XLA's CPU backend allocates its buffers anew at each step. By default glibc maps and unmaps large ones each time,
    and faulting their pages in again takes up to a third of a step.
    """
    use_compilation_cache()
    prepare_devices(members)
    _agree_on_the_cache()
    with contextlib.ExitStack() as stack:
        if all(each["model.hidden"] < _WIDE or _model(each).size_key != "model.hidden" for each in members):
            _tune_allocator(_KEEPING)
            stack.callback(_tune_allocator, _USUAL)
        yield
