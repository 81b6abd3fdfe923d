"""Load a policy for use in a program."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from marl.errors import InputError
from marl.evaluation.fit import fitted_to
from marl.evaluation.policy import Policy
from marl.evaluation.trained import Trained, load_trained
from marl_envs.codec.resize import with_habits_of


def load_policy(
    path: str | Path,
    *,
    checkpoint: str | int = "final",
    sample: bool = False,
    seed: int | None = None,
    env_args: dict[str, Any] | None = None,
) -> Policy:
    """Load the policy of a run folder or an export. An ONNX export needs only NumPy and onnxruntime.

    Args:
        checkpoint: "final", "last", "best" or a step, for a run folder.
        sample: Draw actions as in training, with random numbers from `seed`, instead of acting greedily.
        env_args: Changes to the arguments of the run's env, such as another map. That env is opened for its
            sizes, which is needed only where they cannot be read off a flat observation.
    """
    try:
        return Policy(_fitted(path, checkpoint, env_args), sample, seed)
    except ImportError as error:
        raise InputError(
            f"Loading {path} like this needs the whole of marl-run ({error}). Without it, an ONNX export can "
            "be played greedily, with no search.\nInstall it, in a clone of marl-run, with: pip install ."
        ) from None


def _fitted(path: str | Path, checkpoint: str | int, env_args: dict[str, Any] | None) -> Trained:
    trained = load_trained(path, checkpoint)
    if env_args is not None:
        from marl.evaluation.tasks import env_config, evaluation_task
        from marl.store.code import before_importing
        from marl_envs.team import open_env

        before_importing(path, trained.config, ["env"])
        settings = {
            "env": trained.config.env,
            **{f"env_args.{key}": value for key, value in env_args.items()},
        }
        with open_env(env_config(evaluation_task(trained.config, settings)), 1) as env:
            trained = replace(
                fitted_to(trained, env.spec, trained.config.env or ""),
                spec=with_habits_of(env.spec, trained.spec),
            )
    return trained
