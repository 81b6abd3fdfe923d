"""The settings of every algorithm: the task, the run, the network and the optimizer."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from marl.batch import step_bytes
from marl.config.base import Section
from marl.config.placement import Placement
from marl.config.schedule import Schedule
from marl.config.sections import (
    Epsilon,
    Exploration,
    Fraction,
    ObservationScaling,
    OptimizerSettings,
    Scaling,
)
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest

Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "selu", "leaky_relu", "sigmoid", "softplus"]
ConvolutionStack = list[tuple[PositiveInt, PositiveInt, PositiveInt]]


def round_down(value: float) -> int:
    """The largest of 1, 2, 5, 10, 20, 50, ... that is at most `value`, so that intervals divide a run."""
    power = 10 ** int(math.log10(max(value, 1)))
    return int(max(step * power for step in (1, 2, 5) if step * power <= max(value, 1)))


class TaskSettings(Section):
    env: str | None = None
    """The environment: an id, `file.py:factory` or `module:Class`."""
    env_args: dict[str, Any] = {}
    """Passed to the env."""
    eval_env: str | None = None
    """Where evaluation runs; by default `env`."""
    eval_env_args: dict[str, Any] | None = None
    """Passed to the evaluation env; by default `env_args`."""
    team_reward: Literal["sum", "mean"] = "sum"
    """How the agents' rewards become the team's. Every reported return is in these units."""
    max_episode_steps: PositiveInt | None = None
    """A time limit of your own."""
    team: list[str] | None = None
    """The agents to train, by name or prefix, where the env has opponents."""
    opponents: str = "random"
    """How the other agents play: `random`, or a run folder or export."""
    resize: tuple[PositiveInt, PositiveInt] | None = None
    """Height and width for images. By default, images over 128 pixels a side become 84 × 84."""
    greyscale: bool | None = None
    """Turn colour images grey. By default only Atari's are."""
    frame_stack: PositiveInt | None = None
    """Frames to stack. By default 4 for Atari, and otherwise 1."""

    @field_validator("team", mode="before")
    @classmethod
    def _one_name(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("resize", mode="before")
    @classmethod
    def _square(cls, value: Any) -> Any:
        return (value, value) if isinstance(value, int) else value


class RunSettings(Section):
    algo: str
    """The algorithm."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the envs, exploration and sampling."""
    steps: PositiveInt = 200_000
    """Joint env steps to train for."""
    num_envs: PositiveInt | None = None
    """Envs stepped at once. By default it grows with `steps`."""
    rollout_steps: PositiveInt | None = None
    """Steps of each env in a round. The acting weights are refreshed between rounds."""
    workers: NonNegativeInt | None = None
    """Env processes; 0 steps envs in the trainer. By default, chosen for the machine and the env."""
    log_every: PositiveInt | None = None
    """Steps between training rows; by default about a hundredth of the run."""
    eval_every: NonNegativeInt | None = None
    """Steps between evaluations; by default about a tenth of the run. With 0, only at the end."""
    eval_episodes: PositiveInt | None = None
    """Episodes in an evaluation; by default from 2 to 32, growing with `steps`."""
    checkpoint_every: NonNegativeInt | None = None
    """Steps between checkpoints; by default about a tenth of the run. 0 turns these off."""
    checkpoint_seconds: NonNegativeFloat = 600.0
    """The longest time between checkpoints. 0 turns these off."""
    keep_checkpoints: PositiveInt = 3
    """How many of the latest checkpoints to keep, besides the best."""
    init_from: str | None = None
    """A run folder or `.npz` file whose weights this run starts from."""
    histograms: bool = False
    """Write histograms of weights and inputs to TensorBoard with each training row."""
    wandb_project: str | None = None
    """Also send the metrics to this Weights & Biases project. Needs the extra `wandb`."""
    kernels: Literal["auto", "fused", "plain", "xla"] = "auto"
    """The form of the update. `auto` is `fused` on a CPU and `plain` on a GPU. See performance.md."""
    batch_splits: PositiveInt | None = None
    """Parts of a batch computed side by side on CPU cores. By default 2 with a core or images, else 1."""
    threads: PositiveInt | None = None
    """Threads within one TensorFlow op: by default 1, and 2 under XLA. More suit large networks."""

    @model_validator(mode="after")
    def _complete_threads(self) -> Self:
        return self.default(threads=2 if self.kernels == "xla" else 1)


class NetworkSettings(Section):
    hidden_size: PositiveInt = 64
    """The width of dense and recurrent layers."""
    layers: NonNegativeInt | list[PositiveInt] | None = None
    """Dense layers before the core: a count, or their widths. By default 1, or 2 without a core."""
    activation: Activation = "relu"
    """The activation of the dense layers."""
    layer_norm: bool = False
    """Layer normalisation after each dense layer."""
    core: Literal["gru", "lstm", "none"] = "gru"
    """The recurrent core; `none` is feed-forward, and the default of policy gradients for one agent."""
    core_layers: PositiveInt = 1
    """Stacked recurrent layers."""
    cnn: Literal["auto", "atari", "small", "fully_convolutional"] | ConvolutionStack = "auto"
    """The convolutions for images: a name, or a list of `[filters, kernel, stride]`."""
    encoder: str | None = None
    """Your own Keras layer for observations, as `file.py:Class`."""
    encoder_args: dict[str, Any] = {}
    """Passed to `encoder`."""
    agent_id: bool = True
    """Tell a shared network which agent it acts for."""
    last_action: bool = False
    """Give each agent its last action as an input."""
    last_reward: bool = False
    """Give each agent the team's last reward as an input."""
    sharing: Literal["all", "groups", "none"] = "all"
    """Which agents share a network."""
    obs: ObservationScaling = ObservationScaling()
    """Preprocessing of observations other than images: scale, then standardise, then clip."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.core == "none" and self.core_layers > 1:
            raise ValueError("core_layers would be ignored with `core: none`. Use `layers` instead.")
        if self.encoder_args and not self.encoder:
            raise ValueError("encoder_args would be ignored without `encoder`.")
        return self.default(layers=self.usual_layers)

    @property
    def usual_layers(self) -> int:
        return 0 if self.cnn == "fully_convolutional" else 2 if self.core == "none" else 1

    @property
    def widths(self) -> list[int]:
        return self.layers if isinstance(self.layers, list) else [self.hidden_size] * (self.layers or 0)


class LearningSettings(Section):
    gamma: Fraction = 0.99
    """The discount. Under a time limit T below 250 the default is 1 − 2.5 / T, and at least 0.9."""
    lr: NonNegativeFloat = 1e-3
    """The learning rate."""
    lr_schedule: Schedule = Schedule()
    """A factor on `lr`. With `steps` unset it spans the run."""
    optimizer: OptimizerSettings = OptimizerSettings()
    """Adam or RMSProp."""
    grad_clip: PositiveFloat | None = 10.0
    """A bound on the gradient's norm."""
    grad_clip_by: Literal["global", "variable"] = "global"
    """Whether that is the norm of all gradients together, or of each variable's."""
    l1: NonNegativeFloat = 0.0
    """Weight of an L1 penalty on weight matrices."""
    l2: NonNegativeFloat = 0.0
    """Weight of an L2 penalty on weight matrices."""
    reward: Scaling = Scaling()
    """Preprocessing of the rewards learnt from: scale, then clip, then standardise."""
    epsilon: Epsilon = Epsilon(start=0.0, end=0.0)
    """The chance of a random legal action. By default it falls over the first 15% of the run."""
    exploration: Exploration = Exploration()
    """Other kinds of exploration."""


class Config(Placement, LearningSettings, NetworkSettings, TaskSettings, RunSettings):
    """What every algorithm's settings extend. After `fit`, defaults that depend on the run are numbers."""

    @property
    def round_steps(self) -> int:
        assert self.num_envs and self.rollout_steps
        return self.num_envs * self.rollout_steps

    def fit(self, spec: TeamSpec) -> None:
        """Check the settings against the env, and fill the defaults that depend on it or on `steps`.

        A subclass sets `num_envs` and `rollout_steps` before it calls this.
        """
        self._check_names("obs", self.obs.parts, {p.name for p in spec.parts if p.array == "obs"})
        self._check_exploration(spec)
        if self.cnn != "auto" and not (spec.obs_images or spec.state_images):
            raise InputError("cnn would be ignored: this env has no images. Remove it.")
        if self.runner == "ray":
            self.num_envs = self.shared_out(self.num_envs or 1, "num_envs" in self.model_fields_set)

        def whole_rounds(steps: float) -> int:
            return self.round_steps * max(1, math.ceil(steps / self.round_steps))

        if "gamma" not in self.model_fields_set and spec.max_episode_steps:
            # A time limit bootstraps, so a horizon far beyond it would rest on values that no data anchors.
            self.gamma = min(self.gamma, max(0.9, round(1 - 2.5 / spec.max_episode_steps, 3)))
        self.epsilon.default(steps=round(self.steps * 0.15))
        self.default(
            batch_splits=2 if self.core != "none" or spec.obs_images else 1,
            log_every=whole_rounds(self.steps / 100),
            eval_every=whole_rounds(self.steps / 10),
            checkpoint_every=whole_rounds(self.steps / 10),
            eval_episodes=min(32, max(2, self.steps // 50 // min(spec.max_episode_steps or 100, 500))),
        )

    def epsilon_power(self, actor: int) -> float:
        """The power to which an actor raises ε."""
        return 1.0

    def longest_row(self, spec: TeamSpec) -> int:
        """The most steps in a row that the learner is given."""
        assert self.rollout_steps
        return min(self.rollout_steps, spec.max_episode_steps or self.rollout_steps)

    def needs(self, spec: TeamSpec) -> tuple[int, int]:
        """Rough bytes of disk and of memory for experience."""
        return 0, 3 * self.round_steps * step_bytes(spec)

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
