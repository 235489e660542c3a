"""What each value of `model.precision` computes, and which one `auto` stands for."""

from typing import Any

from rnli_jax.util.settings import AUTO, Settings

_FIRST_GPU_WITH_BFLOAT16 = 8.0  # compute capability: the A100's. A V100 has 7.0, and a T4 7.5.


def has_bfloat16(device: Any) -> bool:
    """Whether an accelerator multiplies in bfloat16. AMD's GPUs name an architecture, and all that JAX serves do."""
    if device.platform != "gpu":
        return device.platform == "tpu"
    capability = str(device.compute_capability)
    return capability.startswith("gfx") or float(capability) >= _FIRST_GPU_WITH_BFLOAT16


def resolved(settings: Settings, device: Any) -> str:
    """The precision that a new run trains in on such a device."""
    if settings["model.precision"] != AUTO:
        return settings["model.precision"]
    if not has_bfloat16(device):
        return "float32"
    return "bfloat16" if settings["preset"] == "paper" else "default"
