"""The names in `partners` and `opponents`: a pool of policies, of which each episode draws one."""

from __future__ import annotations

import os
from typing import Any

from marl.config.objects import listed

RANDOM = "random"
SELF = "self"
PAST = "past"
NOISY = "noisy"
LEARNING = (SELF, PAST, NOISY)  # these change as the run learns
POOL_KEYS = ("partners", "opponents", "eval_partners", "eval_opponents")
_FOR_ONE_SIDE = ("team", "init_from", "limits", "baseline", "replay_from")
_LARGEST_POOL = 200  # each member is a network in memory


def parsed(given: Any) -> Any:
    """Turn paths and runs into text, and spell the pools' own words in lower case."""
    if isinstance(given, list | tuple):
        if len(given) > _LARGEST_POOL:
            raise ValueError(f"it lists {len(given):,} policies, and the limit is {_LARGEST_POOL}.")
        return [parsed(name) for name in given]
    if not isinstance(given, str | os.PathLike):
        return given
    name = os.fspath(given).strip()
    if not name:
        raise ValueError("a policy's name is empty. Remove it.")
    return name.lower() if is_word(name.lower()) else name


def conflict(config: Any) -> str | None:
    """Say which of a run's keys does not go with its pools or its `teams`, if any."""
    faces_opponents = config.opponents != RANDOM or config.teams
    if config.eval_opponents and not (faces_opponents or (config.team and not config.partners)):
        return "eval_opponents would be ignored, since the run has no opponents. Set `opponents` too."
    if config.eval_partners and config.team and not (config.partners or faces_opponents):
        return "eval_partners would take the seats of the opponents of `team`. Set `opponents: [random]` too."
    if PAST in (*config.eval_partners, *config.eval_opponents):
        return "Evaluation cannot use `past`, which keeps changing. Name a checkpoint as RUN@STEP."
    if config.past_every and not config.plays_its_past:
        return "past_every would be ignored, since neither partners nor opponents names `past`."
    if config.dataset and (config.teams or config.plays_its_past):
        return "`teams` and `past` are for training in an env, and this run learns from a dataset."
    if config.teams and config.runner == "ray":
        return "teams needs `runner: local`, since the sides play against each other's latest weights."
    for key in _FOR_ONE_SIDE if config.teams else ():
        if getattr(config, key, None):
            return f"teams and {key} do not go together, since {key} is for one side. Train that with `team`."
    return None


def side_keys(teams: Any) -> dict[str, str]:
    """Map the name of each side in `teams` to the key of its score in an evaluation's row."""
    return {listed(side)[0]: f"eval_{listed(side)[0]}_return_mean" for side in listed(teams)}


def is_word(name: str) -> bool:
    """Tell whether a name is one of the pools' own words, and so no path."""
    return name in (RANDOM, *LEARNING)


def scored_with(pool: str | list[str], instead: str) -> str | list[str]:
    """Keep the members that do not change, so that scores can be compared. With none, take `instead`."""
    if not set(listed(pool)) & set(LEARNING):
        return pool
    return [name for name in listed(pool) if name not in LEARNING] or [instead]
