"""`algo: auto`: measure a task, and choose a recipe for it. `check-env` and `--minutes` ask here too."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any, Literal

import numpy as np

from marl.agents.controller import is_controller
from marl.algorithms import ALGORITHMS, AUTO, parse_config
from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.datasets import paths_of
from marl.config.keys import NetworkSettings
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.data.dataset import DatasetFiles
from marl.data.episode_file import DURATION
from marl.errors import InputError
from marl.evaluation.tasks import env_config
from marl.store import code
from marl.training import planning
from marl.training.recipes import SLOW_STEPS_PER_SECOND, Facts, Recipe, recipes
from marl.training.warm_start import read_source
from marl_envs.check.habits import random_steps
from marl_envs.fields import INFO

_GLANCE_STEPS = 100
_FEWEST_REWARDS = 10  # from which to judge whose they are


@dataclass(frozen=True)
class Glance:
    """A first look at a task.

    Attributes:
        seconds_a_step: Of one copy of the env, in random play.
        needed: Settings that the task calls for under any recipe.
    """

    facts: Facts
    seconds_a_step: float
    needed: dict[str, Any]


def chosen(document: Document) -> tuple[Document, Recipe | None]:
    """Put the best recipe beneath settings that leave `algo` open. Give it too, or None if they name one."""
    config = parse_config(document)
    if config.algo != AUTO:
        return document, None
    seen = glance(config)
    # A given budget says all that matters, and then the choice is the same on any machine.
    is_slow = "steps" not in document.values and seen.seconds_a_step > 1 / SLOW_STEPS_PER_SECOND
    facts = replace(seen.facts, is_slow=is_slow and not document.is_shared)
    best = suitable(document, facts)[0]
    best = replace(best, settings=best.settings | seen.needed)
    return beneath(document, best), best


def glance(config: Config) -> Glance:
    """Look at a run's dataset, or play a few random steps of its env."""
    config = planning.with_absolute_paths(config)
    if config.dataset:
        source = DatasetFiles(*paths_of(config.dataset))
        batch = source.sample()
        acted = batch["acting"][:, :-1] & batch["mask"][..., None]
        own = "own_reward" in source.fields and are_own(batch["own_reward"], acted)
        needed: dict[str, Any] = {}
        if INFO + DURATION in source.fields and not (config.elapsed or config.env or config.eval_env):
            typical = float(f"{batch[INFO + DURATION][acted].mean():.3g}")
            needed = {"elapsed": DURATION, "typical_elapsed": typical} if typical > 0 else {}
        return Glance(
            Facts(spec=source.spec, steps=config.steps, own_rewards=own, is_offline=True), 0.0, needed
        )

    rewards = []
    present = []
    moments = []
    with code.current_code(config, code.read_code(config)):
        spec = planning.probe(config)
        with closing(random_steps(env_config(config), config.workers)) as steps:
            for observation, step in islice(steps, _GLANCE_STEPS):
                moments.append(time.perf_counter())
                if step:
                    rewards.append(step.fields["own_reward"][0])
                    present.append(observation["alive"][0] | (rewards[-1] != 0))
    own = bool(rewards) and not spec.turn_based and are_own(np.array(rewards), np.array(present))
    seconds = float(np.median(np.diff(moments))) if len(moments) > 1 else 0.0
    facts = Facts(
        spec=spec, steps=config.steps, own_rewards=own, start=_start(config), has_limits=bool(config.limits)
    )
    return Glance(facts, seconds, {})


def episode_steps(config: Config, most: int) -> int:
    """Count the steps of one episode of random play, up to `most`."""
    config = planning.with_absolute_paths(config)
    with (
        code.current_code(config, code.read_code(config)),
        closing(random_steps(env_config(config), config.workers)) as moments,
    ):
        steps = (step for _, step in islice(moments, 1, most + 1))
        return sum(1 for _ in takewhile(lambda step: step is not None, steps))


def _start(config: Config) -> Literal["rule", "policy"] | None:
    if config.init_from:
        return "policy"
    if (config.baseline or "random").lower() == "random" or config.from_baseline == "no":
        return None
    if is_controller(config.baseline or "") and config.from_baseline != "clone":
        return "rule"
    return "policy"


def are_own(rewards: np.ndarray, present: np.ndarray) -> bool:
    """Tell whether the `present` agents' `rewards [..., N]` differ in most steps that have any."""
    paid = np.ma.array(rewards, mask=~present)[(rewards * present).any(axis=-1)]
    is_teams = not paid[:, 1:].any()  # an env's one reward for the team is booked to its first agent
    return len(paid) >= _FEWEST_REWARDS and not is_teams and bool(np.mean(paid.ptp(axis=-1) > 0) > 0.5)


def suitable(document: Document, facts: Facts) -> list[Recipe]:
    """List the recipes that serve the spaces and have every given key, without the keys that are settled."""
    given = document.values.keys() - {"algo"}
    settled = given | ({"n_step"} if "td_lambda" in given else set())
    if document.values.get("replay_from"):  # stored episodes hold no advice, so nothing is corrected
        facts = replace(facts, start=None)
    found = list(recipes(facts))
    if source := document.values.get("init_from"):
        settled |= NetworkSettings.model_fields.keys()  # which come with the weights
        earlier = read_source(source).config
        if earlier and earlier.algo not in ("bc", "icq"):
            return [Recipe(earlier.algo, {}, "the run in init_from used it")]
        found.sort(key=lambda recipe: "entropy" not in fields_of(ALGORITHMS[recipe.algo].settings))
    kept: dict[str, Recipe] = {}
    for recipe in found:
        kind = ALGORITHMS[recipe.algo].settings
        if kind.why_unfit(facts.spec) is None and given <= fields_of(kind).keys():
            own = replace(recipe, settings={k: v for k, v in recipe.settings.items() if k not in settled})
            kept.setdefault(str(own), own)
    if not kept:
        special = sorted(given - fields_of(Config).keys())
        raise InputError(
            f"algo: auto knows no method for this task that takes {', '.join(special) or 'these settings'}. "
            "Name one with --algo; `marl-run list algos` shows them."
        )
    return list(kept.values())


def beneath(document: Document, recipe: Recipe) -> Document:
    """Give the settings with the recipe's algorithm, and its values for the keys that they leave out."""
    own = {key: value for key, value in recipe.settings.items() if key not in document.values}
    return replace(document, values=override(document, own).values | {"algo": recipe.algo})
