"""What every algorithm's settings extend, and the defaults that follow the env and the length of the run."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

from pydantic import (
    model_validator,
)

from marl.batch import env_fields, step_bytes
from marl.config.base import fields_of, fixed
from marl.config.keys import LearningSettings, NetworkSettings, RunSettings, TaskSettings
from marl.config.objects import PART_KEYS
from marl.config.resolved import Epochs, UpdateSchedule
from marl.config.schedule import Schedule
from marl.config.sections import (
    TargetSettings,
)
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest
from marl_envs.spec import Arrays

_RESUMABLE = 3  # checkpoints, with `keep_checkpoints: all`
Defaults = dict[str, Any]  # values by dotted key
_WARM_RATE = 0.3  # the highest factor on `lr` for a policy that is already good


def round_down(value: float) -> int:
    """Round down to one of 1, 2, 5, 10, 20, 50, ..., so that intervals divide a run evenly."""
    power = 10 ** int(math.log10(max(value, 1)))
    return int(max(step * power for step in (1, 2, 5) if step * power <= max(value, 1)))


class Config(LearningSettings, NetworkSettings, TaskSettings, RunSettings):
    """What every algorithm's settings extend. None stands for a default that `resolved` will choose."""

    has_workers: ClassVar[bool] = False  # whether actors send gradients, and so exist on the local runner

    # Shared code reads these. An algorithm that offers one declares it again, as a key.
    mixer: str | None = fixed(None)
    mixer_args: dict[str, Any] = fixed({})
    own_reward: float = fixed(0.0)
    critic_head_start: int | None = fixed(None)
    target: TargetSettings | None = fixed(None)
    dataset: str | None = fixed(None)
    dataset_time_limit: int | None = fixed(None)

    @model_validator(mode="after")
    def _check_placement(self) -> Self:
        for key in ("ray_address",) if self.has_workers else ("ray_address", "actors"):
            if self.runner == "local" and getattr(self, key):
                raise ValueError(f"{key} would be ignored by the local runner. Remove it, or set runner=ray.")
        return self

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.learner_args and not self.learner and ":" not in self.algo:
            raise ValueError("learner_args would be ignored without `learner`.")
        if self.init_only and not self.init_from:
            raise ValueError("init_only would be ignored without `init_from`. Name the run to start from.")
        return self

    @property
    def round_steps(self) -> int:
        """The env steps in a round."""
        assert self.num_envs and self.rollout_steps
        return self.num_envs * self.rollout_steps

    @property
    def resumable_checkpoints(self) -> int:
        """How many of the latest checkpoints hold on to their replay, so that the run can go back to them."""
        return _RESUMABLE if self.keep_checkpoints == "all" else self.keep_checkpoints

    @property
    def own_code(self) -> list[str]:
        """The names of the user's own parts."""
        return [name for key, name in self if key in ("algo", *PART_KEYS) and ":" in (name or "")]

    @property
    def schedule(self) -> UpdateSchedule:
        """When the runner collects and learns."""
        raise NotImplementedError

    @property
    def epoch_plan(self) -> Epochs | None:
        """How fresh experience becomes gradient steps. None where the batches are replay samples."""
        return None

    @property
    def on_transitions(self) -> bool:
        """Whether each sequence is learnt from at its first step alone, and bootstraps from its last."""
        return False

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        """Say why the method cannot serve a team's spaces, if it cannot."""
        return None

    def defaults(self, team: TeamSpec) -> Defaults:
        """Choose the defaults that follow the env or `steps`. What the user gave goes on top of them."""
        if not team.max_episode_steps:
            return {}
        # A time limit bootstraps, so a horizon far beyond it would rest on values that no data anchors.
        return {"gamma": min(self.gamma, max(0.9, round(1 - 2.5 / team.max_episode_steps, 3)))}

    def check(self, team: TeamSpec) -> None:
        """Refuse settings that do not suit the env. The method's `defaults` are filled in by now."""
        self._check_names("obs", self.obs.parts, {p.name for p in team.parts if p.array == "obs"})
        self._check_exploration(team)
        if self.cnn != "auto" and not (team.obs_images or team.state_images):
            raise InputError("cnn would be ignored: this env has no images. Remove it.")

    def resolved(self, team: TeamSpec) -> Self:
        """Give a checked copy in which every key has its value."""
        config = self.with_defaults(**self.defaults(team))
        config.check(team)
        return config.derived(team)

    def derived(self, team: TeamSpec) -> Self:
        """Fill in the keys that follow from the method's own, alike for all methods."""
        config = (self._warm() if self.init_from else self).with_actors()

        def whole_rounds(steps: float) -> int:
            return config.round_steps * max(1, math.ceil(steps / config.round_steps))

        return config.with_defaults(
            batch_splits=2 if self.core != "none" or team.obs_images else 1,
            log_every=whole_rounds(self.steps / 100),
            eval_every=whole_rounds(self.steps / 10),
            checkpoint_every=whole_rounds(self.steps / 10),
            eval_episodes=min(32, max(2, self.steps // 50 // min(team.max_episode_steps or 100, 500))),
            **{"epsilon.steps": round(self.steps * 0.15)},
        )

    def _warm(self) -> Self:
        """Return a copy whose defaults protect the policy in `init_from`. Given values stay as they are.

        Exploration starts where it usually ends. A critic has its head start, and then the learning rate
        rises from 0, since an optimizer's first steps are its largest.
        """
        given = self.model_fields_set
        tenth = max(self.steps // 10, 1)
        has_critic = "critic_head_start" in fields_of(type(self)) and not self.dataset
        config = self.with_defaults(critic_head_start=tenth) if has_critic else self
        if "epsilon" not in given:
            config = config.replaced(epsilon=self.epsilon.replaced(start=self.epsilon.end))
        if "lr_schedule" not in given and not self.dataset:
            wait = config.critic_head_start or 0
            points = {0: 1.0, max(wait - 1, 0): 1.0, wait: 0.0, wait + tenth: _WARM_RATE}
            points.setdefault(max(self.steps, wait + tenth + 1), 0.0)
            config = config.replaced(lr_schedule=Schedule(shape="piecewise", points=list(points.items())))
        return config

    def with_actors(self) -> Self:
        """Fill in the number of Ray actors, and ensure an env for each unless `num_envs` was given."""
        if self.runner == "local" or self.has_workers:
            return self
        num_envs = self.num_envs or 1
        given = "num_envs" in self.model_fields_set
        actors = self.actors or (min(2, num_envs) if given else 2)
        if given and num_envs < actors:
            raise InputError(
                f"{actors} actors cannot share num_envs={num_envs}. Raise num_envs, or lower actors."
            )
        return self.replaced(actors=actors, num_envs=max(num_envs, actors))

    def epsilon_power(self, actor: int) -> float:
        """Return the exponent that this actor applies to ε."""
        return 1.0

    def given_weights(self, spec: TeamSpec) -> Arrays:
        """Load the weights from any files that the settings name, such as an embedding table."""
        return {}

    def for_export(self) -> dict[str, Any]:
        """Select the settings needed to evaluate the policy, leaving out how it was trained."""
        return self.model_dump(include={"algo", *TaskSettings.model_fields} - {"env_timeout", "record_info"})

    def longest_sequence(self, spec: TeamSpec) -> int:
        """Return the most steps in a sequence that the learner is given."""
        return min(self.schedule.sequence_steps, spec.max_episode_steps or self.steps)

    def step_bytes(self, spec: TeamSpec) -> int:
        """Compute the bytes of one stored step."""
        return step_bytes(spec, env_fields(spec, bool(self.own_reward), self.record_info))

    def needs(self, spec: TeamSpec) -> tuple[int, int]:
        """Estimate the bytes of disk and of memory that experience needs."""
        return 0, 3 * self.round_steps * self.step_bytes(spec)

    def _check_exploration(self, spec: TeamSpec) -> None:
        discrete = {p.name for p in spec.parts if p.array == "actions"}
        continuous = {p.name for p in spec.parts if p.array == "controls"}
        self._check_names("exploration", self.exploration.parts, discrete | continuous)
        for name, part in self.exploration.parts.items():
            if (part.epsilon and name not in discrete) or (part.noise and name not in continuous):
                raise InputError(
                    f"exploration.parts.{name}: `epsilon` is for discrete actions, and `noise` for "
                    "continuous ones."
                )
        if self.exploration.noise.peak and not spec.n_controls:
            raise InputError("exploration.noise would be ignored: the actions are discrete. Use epsilon.")
        if self.epsilon.peak and not spec.action_sizes:
            raise InputError("epsilon would be ignored: the actions are continuous. Use exploration.noise.")

    @staticmethod
    def _check_names(key: str, given: dict[str, Any], known: set[str]) -> None:
        for name in given.keys() - known:
            raise InputError(
                f"{key}.parts: the env has no '{name}'.{nearest(name, sorted(known))} "
                f"Its names are: {', '.join(sorted(known)) or 'none'}."
            )
