"""Load a policy for use in a program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from marl.errors import InputError
from marl.evaluation.policy import Policy
from marl.evaluation.sides import AllSides
from marl.evaluation.trained import load_sides


def load_policy(
    path: str | Path,
    *,
    checkpoint: str | int = "final",
    sample: bool = False,
    seed: int | None = None,
    env: str | None = None,
    env_args: dict[str, Any] | None = None,
    fallback: str | Callable[..., Any] | None = None,
    baseline: str | Callable[..., Any] | None = None,
    ranges: Mapping[str, tuple[float, float] | None] | None = None,
) -> Policy:
    """Load the policy of a run folder or an export. An ONNX export needs only NumPy and onnxruntime.

    The policy of a run with `teams` plays every side.

    Args:
        checkpoint: "final", "last", "best" or a step, for a run folder.
        sample: Draw actions as in training, with random numbers from `seed`, instead of acting greedily.
        seed: Also seeds what an actor of your own draws for each episode.
        env: Another env to fit the policy to, or that of an export which names none.
        env_args: Changes to the arguments of the run's env, such as another map. That env is opened for its
            sizes, which is needed only where they cannot be read off a flat observation.
        fallback: A rule, or its name as `file.py:rule`. It acts for any agent with a reading that is missing,
            not finite or far outside what training saw. `policy.fallbacks` then says why.
        ranges: The lowest and highest value to accept, in place of what training saw, by a reading's name.
            None accepts any number.
        baseline: The rule that the policy corrects, if it does. A run has its own copy, and an export none.
    """
    try:
        sides = load_sides(path, checkpoint)
        if env or env_args is not None:
            from marl.evaluation.tasks import for_env_args

            sides = [for_env_args(side, path, env_args, env) for side in sides]
        if len(sides) > 1:
            return cast(Policy, AllSides(sides, sample, seed, fallback, baseline, ranges))
        return Policy(sides[0], sample, seed, fallback, baseline, ranges)
    except ImportError as error:
        raise InputError(
            f"Loading {path} like this needs the whole of marl-run ({error}). Without it, an ONNX export can "
            "be played greedily, with no search.\nInstall it, in a clone of marl-run, with: pip install ."
        ) from None
