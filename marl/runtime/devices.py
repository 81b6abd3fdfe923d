"""Choose between the CPU and a GPU. No part of the GPU's side has been tested on a real one."""

from __future__ import annotations

import logging
import os
import subprocess
from contextlib import suppress

from marl.errors import InputError

log = logging.getLogger("marl")

_INSTALL = (
    'On Linux, install its CUDA libraries with: pip install "tensorflow[and-cuda]", or in a clone of '
    'marl-run: pip install ".[cuda]". TF_CPP_MIN_LOG_LEVEL=0 shows what TensorFlow found missing.'
)


def use_device(device: str | None) -> None:
    """Show TensorFlow the GPUs or hide them, as the key `device` asks. None takes whatever is there."""
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    if device == "cpu" and gpus:
        try:
            tf.config.set_visible_devices([], "GPU")
        except RuntimeError:
            raise InputError(
                "device is cpu, but TensorFlow is already running on a GPU in this process. "
                "Train in a new process, or set device=auto."
            ) from None
        return
    if device == "gpu" and not gpus:
        raise InputError(f"device is gpu, but TensorFlow sees no GPU. {_INSTALL}")
    if device == "auto" and not tf.config.list_physical_devices("GPU") and nvidia_gpus():
        log.warning(
            "This machine has an NVIDIA GPU that TensorFlow cannot use, so the run is on the CPU. "
            f"{_INSTALL} Set device=cpu to silence this."
        )
    for gpu in gpus:
        with suppress(RuntimeError, ValueError):  # it is running, or the user has set a memory limit
            tf.config.experimental.set_memory_growth(gpu, True)


def device_name() -> str:
    """Name the device that TensorFlow computes on: "CPU", or as in "GPU (NVIDIA A100)"."""
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return "CPU"
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', 'unknown')})"


def nvidia_gpus() -> list[str]:
    """List the GPUs that this process may use, by CUDA_VISIBLE_DEVICES, without loading TensorFlow."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        names = [name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
        return [name for name in names if name and not name.startswith("-")]
    try:
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
