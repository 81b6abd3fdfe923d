"""Load a policy for use in a program."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from marl.errors import InputError
from marl.evaluation.policy import Policy
from marl.evaluation.trained import load_trained


def load_policy(
    path: str | Path,
    *,
    checkpoint: str | int = "final",
    sample: bool = False,
    seed: int | None = None,
    env: str | None = None,
    env_args: dict[str, Any] | None = None,
) -> Policy:
    """Load the policy of a run folder or an export. An ONNX export needs only NumPy and onnxruntime.

    Args:
        checkpoint: "final", "last", "best" or a step, for a run folder.
        sample: Draw actions as in training, with random numbers from `seed`, instead of acting greedily.
        env: Another env to fit the policy to, or that of an export which names none.
        env_args: Changes to the arguments of the run's env, such as another map. That env is opened for its
            sizes, which is needed only where they cannot be read off a flat observation.
    """
    try:
        trained = load_trained(path, checkpoint)
        if env or env_args is not None:
            from marl.evaluation.tasks import for_env_args

            trained = for_env_args(trained, path, env_args, env)
        return Policy(trained, sample, seed)
    except ImportError as error:
        raise InputError(
            f"Loading {path} like this needs the whole of marl-run ({error}). Without it, an ONNX export can "
            "be played greedily, with no search.\nInstall it, in a clone of marl-run, with: pip install ."
        ) from None
