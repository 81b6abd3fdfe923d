"""What every algorithm's settings extend, and the defaults that follow the env and the length of the run."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

from pydantic import (
    model_validator,
)

from marl.batch import env_fields, step_bytes
from marl.config.base import fields_of, fixed
from marl.config.datasets import Datasets
from marl.config.keys import LearningSettings, NetworkSettings, RunSettings, TaskSettings
from marl.config.objects import PART_KEYS
from marl.config.pools import conflict
from marl.config.resolved import Epochs, UpdateSchedule
from marl.config.schedule import Schedule
from marl.config.sections import (
    TargetSettings,
)
from marl.config.sources import flattened
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.fields import INFO, charge_fields
from marl_envs.loading.names import nearest
from marl_envs.parts import graphs_of
from marl_envs.spec import Arrays, Layout

_RESUMABLE = 3  # checkpoints, with `keep_checkpoints: all`
_XLA_MOST_ROWS = 512  # in a minibatch, over all agents. Beyond that, the cost of each op matters little.
_XLA_WIDEST = 128  # at twice this width, the C kernels are faster
_XLA_LEAST_UPDATES = 20_000
Defaults = dict[str, Any]  # values by dotted key
_RULES_EPSILON = 0.2  # at the start of a run that begins as its baseline
_WARM_RATE = 0.3  # the highest factor on `lr` for a policy that is already good


def round_down(value: float) -> int:
    """Round down to one of 1, 2, 5, 10, 20, 50, ..., so that intervals divide a run evenly."""
    power = 10 ** int(math.log10(max(value, 1)))
    return int(max(step * power for step in (1, 2, 5) if step * power <= max(value, 1)))


class Config(LearningSettings, NetworkSettings, TaskSettings, RunSettings):
    """What every algorithm's settings extend. None stands for a default that `resolved` will choose."""

    suits_xla: ClassVar[bool] = False  # whether XLA compiles the method's update in a few seconds
    has_workers: ClassVar[bool] = False  # whether actors send gradients, and so exist on the local runner
    starts: ClassVar[tuple[str, ...]] = ("correction",)  # the values of `from_baseline` that the method has

    # Shared code reads these. An algorithm that offers one declares it again, as a key.
    mixer: str | None = fixed(None)
    mixer_args: dict[str, Any] = fixed({})
    own_reward: float = fixed(0.0)
    stagger_steps: int = fixed(0)
    critic_head_start: int | None = fixed(None)
    target: TargetSettings | None = fixed(None)
    dataset: Datasets | None = fixed(None)
    held_out: float | None = fixed(None)
    replay_from: Datasets | None = fixed(None)
    dataset_time_limit: int | None = fixed(None)

    _loaded_actor: Any = None
    _extras: dict[str, int] = {}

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
        if self.actor_args and not self.actor and ":" not in self.algo:
            raise ValueError("actor_args would be ignored without `actor`.")
        for name in self.env_schedule.keys() & {key for task in self.tasks for key in flattened(task)}:
            raise ValueError(f"env_schedule.{name} would be ignored, since `tasks` set it. Keep one.")
        if self.init_only and not self.init_from:
            raise ValueError("init_only would be ignored without `init_from`. Name the run to start from.")
        if problem := conflict(self):
            raise ValueError(problem)
        return self

    @model_validator(mode="after")
    def _check_goals(self) -> Self:
        if self.from_baseline in ("clone", "correction") and not self.baseline:
            raise ValueError(f"from_baseline is {self.from_baseline}, but there is no baseline. Name one.")
        if self.typical_elapsed and not self.elapsed:
            raise ValueError("typical_elapsed would be ignored without `elapsed`.")
        if self.elapsed and self.gamma in (0, 1):
            raise ValueError(f"elapsed would be ignored, since gamma is {self.gamma:g}. Remove one of them.")
        if self.penalised and not self.reward.standardise:
            raise ValueError("limits weigh costs against rewards in standard units. Set reward.standardise.")
        return self

    @property
    def penalised(self) -> list[str]:
        """The names of the limits whose costs are learnt from. A dataset holds none."""
        return [] if self.dataset else list(self.limits)

    @property
    def starts_from_baseline(self) -> bool:
        """Whether the policy begins as good as the baseline."""
        return self.from_baseline in ("clone", "correction")

    @property
    def starts_trained(self) -> bool:
        """Whether the policy of step 0 is more than random weights."""
        return self.starts_from_baseline or bool(self.init_from)

    @property
    def clock(self) -> tuple[str, float] | None:
        """The field that holds a step's duration, and the typical one. None if steps are what counts."""
        return (INFO + self.elapsed, self.typical_elapsed or 1.0) if self.elapsed else None

    @property
    def round_steps(self) -> int:
        """The env steps in a round."""
        if not (self.num_envs and self.rollout_steps):
            raise InputError(
                f"The `settings` of {self.algo} do not say how it collects data. Name a built-in's settings "
                "class there, such as QMIXSettings, or start from the file that `marl-run copy` writes."
            )
        return self.num_envs * self.rollout_steps

    @property
    def horizon(self) -> int:
        """The steps after which the run's progress is 1."""
        return self.planned_steps or self.steps

    @property
    def resumable_checkpoints(self) -> int:
        """How many of the latest checkpoints hold on to their replay, so that the run can go back to them."""
        return _RESUMABLE if self.keep_checkpoints == "all" else self.keep_checkpoints

    @property
    def own_code(self) -> list[str]:
        """The names of the user's own parts."""
        return [name for key, name in self if key in ("algo", *PART_KEYS) and ":" in (name or "")]

    @property
    def loaded_actor(self) -> Any:
        """The class of the user's actor, in a config from `with_loaded_actor`."""
        return self._loaded_actor

    @property
    def extras(self) -> dict[str, int]:
        """The width of each array that the user's actor adds to `inputs.extras`, by its name."""
        return self._extras

    def with_loaded_actor(self, kind: type, extras: dict[str, int]) -> Self:
        """Return a copy that holds the actor's class, so that its file, which may change, is read once."""
        config = self.replaced()
        config._loaded_actor = kind
        config._extras = extras
        return config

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
        defaults: Defaults = {}
        if graphs_of(team) and self._is_open("network") and not (team.obs_images or self.encoder):
            defaults |= {"network": "graph", "agent_id": False}
        if team.max_episode_steps:
            # A time limit bootstraps, so a horizon far beyond it would rest on values that no data anchors.
            defaults["gamma"] = min(self.gamma, max(0.9, round(1 - 2.5 / team.max_episode_steps, 3)))
        return defaults

    def check(self, team: TeamSpec) -> None:
        """Refuse settings that do not suit the env. The method's `defaults` are filled in by now."""
        self._check_names("obs", self.obs.parts, {p.name for p in team.parts if p.array == "obs"})
        self._check_exploration(team)
        if self.neighbours and not team.neighbours:
            raise InputError(
                "neighbours: there are none here. A batched env needs `neighbours=True` in its spec and the "
                "array `neighbours` in its observations, and a dataset the key `neighbours: true`."
            )
        if self.cnn != "auto" and not (team.obs_images or team.state_images):
            raise InputError("cnn would be ignored: this env has no images. Remove it.")

    def resolved(self, team: TeamSpec) -> Self:
        """Give a checked copy in which every key has its value."""
        config = self.with_defaults(**self.defaults(team))
        config.check(team)
        config = config.derived(team)
        if config.kernels != "auto":
            return config
        return config.replaced(kernels="xla" if config.pays_xla(team) else "native")

    def pays_xla(self, team: TeamSpec) -> bool:
        """Tell whether the run makes enough small updates of one shape to pay for XLA's compilation.

        A user's code is left out, since XLA cannot run all that TensorFlow can.
        """
        is_usual = self.network == "default" and self.sharing == "all" and self.batch_splits == 1
        is_large = team.state_images or team.obs_images or max(self.widths, default=0) > _XLA_WIDEST
        if not (self.suits_xla and is_usual) or self.own_code or self.eager or is_large:
            return False
        plan = self.epoch_plan
        if plan and plan.by_step:
            size = self.round_steps / plan.minibatches
            count = self.horizon / self.round_steps * plan.epochs * plan.minibatches
        elif self.on_transitions:
            size = self.batch_size  # type: ignore[attr-defined]
            count = self.horizon / self.schedule.steps_per_update
        else:
            return False
        return size * team.n_agents <= _XLA_MOST_ROWS and count >= _XLA_LEAST_UPDATES

    def derived(self, team: TeamSpec) -> Self:
        """Fill in the keys that follow from the method's own, alike for all methods."""
        config = (self._warm() if self.init_from or self.from_baseline == "clone" else self).with_actors()

        length = team.typical_steps or team.max_episode_steps or 100

        def whole_rounds(steps: float) -> int:
            return config.round_steps * max(1, math.ceil(steps / config.round_steps))

        if self.starts_from_baseline and self.epsilon.peak and "epsilon" not in self.model_fields_set:
            config = config.replaced(
                epsilon=self.epsilon.replaced(start=max(_RULES_EPSILON, self.epsilon.end))
            )
        if self.limits:  # any of them may turn out to be the one that meets the limits
            config = config.with_defaults(keep_checkpoints="all")
        return config.with_defaults(
            batch_splits=2 if self.core != "none" or team.obs_images else 1,
            log_every=whole_rounds(self.steps / 100),
            eval_every=whole_rounds(self.steps / 10),
            checkpoint_every=whole_rounds(self.steps / 10),
            past_every=whole_rounds(self.steps / 10) if self.plays_its_past else None,
            eval_episodes=min(32, max(2, self.steps // 50 // min(length, 500))),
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
            if not self.planned_steps:  # a timed run plans the fall once it knows its speed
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

    def env_fields(self, spec: TeamSpec) -> Layout:
        """Declare the env's fields that this run keeps."""
        return env_fields(spec, bool(self.own_reward), self.record_info) | charge_fields(spec, self.penalised)

    def step_bytes(self, spec: TeamSpec) -> int:
        """Compute the bytes of one stored step."""
        return step_bytes(spec, self.env_fields(spec))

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
