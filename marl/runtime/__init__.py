"""The process that a run lives in: TensorFlow's start, its device, and settings that a script may share."""

from marl.runtime.imports import claim_process
from marl.runtime.start import environment, onednn_allowed, start_tensorflow, stderr_dropped

__all__ = ["claim_process", "environment", "onednn_allowed", "start_tensorflow", "stderr_dropped"]
