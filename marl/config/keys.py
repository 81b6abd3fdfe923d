"""The keys that algorithms share, by topic: the task, the run, the network and learning."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from marl.config import pools
from marl.config.base import Section, follows
from marl.config.constraints import Limits
from marl.config.limits import check_pixels
from marl.config.objects import WRAPPER_KEYS, listed
from marl.config.schedule import ArgumentSchedules, Schedule
from marl.config.sections import (
    Epsilon,
    Exploration,
    Fraction,
    ObservationScaling,
    OptimizerSettings,
    Scaling,
)
from marl.config.tasks import NamedTasks, Tasks, tasks_with_curves

Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "selu", "leaky_relu", "sigmoid", "softplus"]
CoreName = Literal["gru", "lstm", "none"]
PartName = Annotated[str, AfterValidator(lambda name: name if ":" in name else name.strip().lower())]
ConvolutionStack = list[tuple[PositiveInt, PositiveInt, PositiveInt]]


def usual_layers(core: str, cnn: object) -> int:
    """Choose the default number of dense layers before the recurrent core."""
    if cnn == "fully_convolutional":
        return 0
    return 2 if core == "none" else 1


class TaskSettings(Section):
    env: str | None = None
    """The environment: an id, `file.py:factory` or `module:Class`."""
    env_args: dict[str, Any] = {}
    """Passed to the env."""
    eval_env: str | None = None
    """Where evaluation runs; by default `env`."""
    eval_env_args: dict[str, Any] | None = None
    """Passed to the evaluation env; by default `env_args`."""
    tasks: Tasks = []
    """Changes to `env_args`, of which each episode draws one. Teams and entity lists are padded."""
    eval_tasks: NamedTasks = {}
    """More changes to the env's arguments, by name, which are only evaluated. Every task gets a curve."""
    wrappers: list[str] = []
    """Subclasses of `marl_envs.Wrapper`, each as `file.py:Class`. The first lies nearest to the env."""
    wrapper_args: dict[str, Any] = {}
    """Passed to the wrappers, by the name of the class, as in `wrapper_args.Noisy.std`."""
    eval_wrappers: list[str] | None = None
    """The wrappers of the evaluation env; by default `wrappers`."""
    team_reward: Literal["sum", "mean"] = "sum"
    """How the agents' rewards become the team's. Every reported return is in these units."""
    max_episode_steps: PositiveInt | None = None
    """A time limit of your own."""
    team: list[str] | None = None
    """The agents to train, by name or prefix, where the env has opponents."""
    teams: list[str | list[str]] = []
    """Sides that each have a learner of their own. A side is named as in `team`."""
    partners: list[str] = []
    """Policies that share the team with the learner, one for each episode. The learner takes a seat at
    random, or those of `team`. They are named as in `opponents`."""
    opponents: str | list[str] = follows(lambda keys: pools.SELF if keys["teams"] else pools.RANDOM)
    """How the other agents play: `random` (the default), a run, `RUN@STEP`, an export, a rule as
    `file.py:function`, `self` (the default with `teams`), `past` or `noisy`.
    Of a list, each episode draws one."""
    eval_partners: list[str] = []
    """The partners in evaluation. By default those of `partners` that do not change, or else `self`."""
    eval_opponents: list[str] = []
    """The opponents in evaluation. By default those of `opponents` that do not change, or else `random`."""
    resize: tuple[PositiveInt, PositiveInt] | None = None
    """Height and width for images. By default, images over 128 pixels a side become 84 × 84."""
    greyscale: bool | None = None
    """Turn colour images grey. By default only Atari's are."""
    frame_stack: PositiveInt | None = None
    """Frames to stack. By default 4 for Atari, and otherwise 1."""
    env_timeout: PositiveFloat | None = None
    """Seconds that one call to the env may take before it counts as failed. By default there is no limit."""
    images: list[str] | None = None
    """Names of float or integer grids to read as images. A bare observation is `obs`."""
    isolate_envs: bool | None = None
    """Give every copy of the env a process. By default, only where copies disturb each other."""
    record_info: list[str] = []
    """Names in the env's `info` to keep for each step and agent. A learner reads `batch["info/NAME"]`."""
    neighbours: bool = False
    """Keep each agent's `info["neighbours"]`, for a network or a dataset. `comm` sets it if it needs it."""
    limits: Limits = {}
    """By a name in the env's `info`, the most that its sum over an episode may be on average.
    `{above: X, share: 0.05}` instead allows 5% of episodes to exceed X."""
    baseline: str | None = None
    """What the run must beat: a rule as `file.py:function`, a run, an export or `random`."""
    from_baseline: Literal["auto", "no", "clone", "correction"] = "auto"
    """How training starts from `baseline`. By default it corrects a rule, and clones a trained policy."""
    elapsed: str | None = None
    """The name in the env's `info` of a step's duration. Rewards are then discounted by time."""

    @model_validator(mode="before")
    @classmethod
    def _record_elapsed(cls, values: Any) -> Any:
        """Add `elapsed` to `record_info`, which carries it to the learner."""
        if not (isinstance(values, dict) and isinstance(values.get("elapsed"), str)):
            return values
        names = cls._one_name(values.get("record_info") or [])
        is_missing = isinstance(names, list) and values["elapsed"] not in names
        return values | {"record_info": [*names, values["elapsed"]]} if is_missing else values

    @model_validator(mode="before")
    @classmethod
    def _keep_neighbours(cls, values: Any) -> Any:
        """Switch `neighbours` on for a network that is told to read them."""
        arguments = values.get("network_args") if isinstance(values, dict) else None
        is_asked = isinstance(arguments, dict) and arguments.get("neighbours") is True
        return values | {"neighbours": True} if is_asked else values

    @field_validator("from_baseline", mode="before")
    @classmethod
    def _false_is_no(cls, value: Any) -> Any:
        return "no" if value is False else value

    @field_validator("team", "images", "record_info", mode="before")
    @classmethod
    def _one_name(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator(*WRAPPER_KEYS, mode="before")
    @classmethod
    def _names_of_classes(cls, value: Any, info: ValidationInfo) -> Any:
        if not all(isinstance(name, str) and ":" in name for name in listed(value)):
            raise ValueError(
                "name each wrapper as file.py:Class, with no space after the colon. Its arguments go in "
                "wrapper_args, as in wrapper_args.Class.name."
            )
        return None if value is None and info.field_name == "eval_wrappers" else listed(value)

    @field_validator(*pools.POOL_KEYS, mode="before")
    @classmethod
    def _names_of_policies(cls, value: Any, info: ValidationInfo) -> Any:
        if info.field_name != "opponents":
            return pools.parsed(listed(value))
        if value in ([], ()):
            raise ValueError("the list is empty. Name a policy, or leave the key out.")
        return pools.parsed(value)

    @field_validator("teams", mode="before")
    @classmethod
    def _sides(cls, value: Any) -> Any:
        if len(listed(value)) == 1 or [] in listed(value) or isinstance(value, dict):
            raise ValueError("list at least two sides, as in [adversary, agent] or [[a, b], [c, d]].")
        return listed(value)

    @field_validator("resize", mode="before")
    @classmethod
    def _square(cls, value: Any) -> Any:
        return (value, value) if isinstance(value, int) else value

    @model_validator(mode="after")
    def _check_task_names(self) -> Self:
        tasks_with_curves(self.tasks, self.eval_tasks)
        return self

    @model_validator(mode="after")
    def _check_frames(self) -> Self:
        check_pixels(self.resize, self.frame_stack)
        return self

    @property
    def sides(self) -> list[list[str]]:
        """Each of `teams`, as a list of names."""
        return list(map(listed, self.teams))

    @property
    def learning_team(self) -> list[str] | None:
        """`team`, which is by default the first of any `teams`."""
        return self.sides[0] if self.teams and self.team is None else self.team

    @property
    def plays_its_past(self) -> bool:
        """Whether a pool names `past`."""
        return pools.PAST in (*self.partners, *listed(self.opponents))

    @property
    def is_scored_in_part(self) -> bool:
        """Whether evaluation sees only a part of what is trained for: one side, or no noisy partner."""
        lacks_noise = pools.NOISY in self.partners and self.for_evaluation().partners == [pools.SELF]
        return bool(self.teams) or (lacks_noise and not self.eval_partners)

    def for_evaluation(self) -> Self:
        """Give a copy whose pools are those of evaluation."""
        return self.replaced(
            partners=self.eval_partners or pools.scored_with(self.partners, instead=pools.SELF),
            opponents=self.eval_opponents or pools.scored_with(self.opponents, instead=pools.RANDOM),
            eval_partners=[],
            eval_opponents=[],
        )


class RunSettings(Section):
    algo: str = "auto"
    """The algorithm: `auto`, a built-in one, or your own as `mine.py` or `mine.py:Class`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the envs, exploration and sampling."""
    steps: PositiveInt = 200_000
    """Joint env steps to train for."""
    planned_steps: PositiveInt | None = None
    """The length by which a run measures its progress, if not `steps`. `--minutes` sets it."""
    metric: str | None = None
    """The score: `return` (the default), `length`, or a number that the env reports, such as `battle_won`.
    With a leading minus, less is better. It picks the best checkpoint and a search's winner."""
    label: str | None = None
    """The method's name in reports. By default the name of a sweep's config, or of the algorithm."""
    num_envs: PositiveInt | None = None
    """Envs stepped at once. By default it grows with `steps`."""
    rollout_steps: PositiveInt | None = None
    """Steps of each env in a round. The acting weights are refreshed between rounds."""
    workers: NonNegativeInt | None = None
    """Env processes; 0 steps envs in the trainer. By default, chosen for the machine and the env."""
    env_retries: NonNegativeInt = 0
    """Failures of the env that a run survives. Each time it is rebuilt, and its episode dropped."""
    log_every: PositiveInt | None = None
    """Steps between training rows; by default about a hundredth of the run."""
    eval_every: NonNegativeInt | None = None
    """Steps between evaluations; by default about a tenth of the run. With 0, only at its two ends."""
    eval_episodes: PositiveInt | None = None
    """Episodes in an evaluation; by default from 2 to 32, growing with `steps`."""
    checkpoint_every: NonNegativeInt | None = None
    """Steps between checkpoints; by default about a tenth of the run. 0 turns these off."""
    checkpoint_seconds: NonNegativeFloat = 600.0
    """The longest time between checkpoints. 0 turns these off."""
    keep_checkpoints: PositiveInt | Literal["all"] = 3
    """How many of the latest checkpoints to keep, besides the best and the final one; or `all`."""
    env_schedule: ArgumentSchedules = {}
    """A schedule for each named one of `env_args`, dotted if nested. Evaluation does not follow it."""
    past_every: PositiveInt | None = None
    """Steps between the copies that `past` plays, of which it keeps 10. By default a tenth of the run."""
    init_from: str | None = None
    """A run folder, `RUN@STEP` or `.npz` file whose weights this run starts from."""
    init_only: Literal["agent"] | None = None
    """With `agent`, `init_from` gives the agents' network alone, so team, mixer and algorithm may differ."""
    eager: bool = False
    """Run the update op by op, so that a debugger or `print` sees values. It is several times slower."""
    histograms: bool = False
    """Write histograms of weights and inputs to TensorBoard with each training row."""
    wandb_project: str | None = None
    """Also send the metrics to this Weights & Biases project. Needs the extra `wandb`."""
    kernels: Literal["auto", "native", "fused", "plain", "xla"] = "auto"
    """The form of the update. `auto` takes `xla` for many small updates, and otherwise `native`,
    which on a GPU is `plain`. See performance.md."""
    batch_splits: PositiveInt | None = None
    """Parts of a batch computed side by side on CPU cores. By default 2 with a core or images, else 1."""
    threads: PositiveInt = follows(lambda keys: 2 if keys["kernels"] == "xla" else 1)
    """Threads within one TensorFlow op: 1, or 2 if you set `kernels: xla`. More suit large networks."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where the networks run. `auto` takes a GPU if TensorFlow sees one. GPUs are untested."""
    onednn: bool = False
    """Let TensorFlow use oneDNN. It can speed up convolutions, and takes memory for each shape of batch."""
    runner: Literal["local", "ray"] = "local"
    """`ray` collects on actors, on this machine or a cluster. Needs the extra `ray`."""
    actors: PositiveInt | None = None
    """Ray's actors, which share `num_envs` (2), or A3C's workers, which have `num_envs` each (4)."""
    ray_address: str | None = None
    """The cluster's head, as `host:port` or `auto`. Without it, the run starts a Ray of its own."""
    ray_files: list[str] = []
    """Files and folders, other than Python code, that the env needs on a cluster's nodes."""

    @field_validator("ray_files", mode="before")
    @classmethod
    def _one_file(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or []


class NetworkSettings(Section):
    network: PartName = "default"
    """The agents' network: `default`, `attention`, `graph`, `comm`, or your own as `file.py:Class`.
    Where the agents observe a graph and no image, it is `graph` by default."""
    network_args: dict[str, Any] = {}
    """Passed to `network`."""
    hidden_size: PositiveInt = 64
    """The width of dense and recurrent layers."""
    activation: Activation = "relu"
    """The activation of the dense layers."""
    layer_norm: bool = False
    """Layer normalisation after each dense layer."""
    core: CoreName = "gru"
    """The recurrent core; `none` is feed-forward, and the default of policy gradients for one agent."""
    core_layers: PositiveInt = 1
    """Stacked recurrent layers."""
    cnn: Literal["auto", "atari", "small", "fully_convolutional"] | ConvolutionStack = "auto"
    """The convolutions for images: a name, or a list of `[filters, kernel, stride]`."""
    layers: NonNegativeInt | list[PositiveInt] = follows(lambda keys: usual_layers(keys["core"], keys["cnn"]))
    """Dense layers before the core: a count, or their widths. By default 1, or 2 without a core."""
    encoder: str | None = None
    """Your own Keras layer for observations, as `file.py:Class`."""
    encoder_args: dict[str, Any] = {}
    """Passed to `encoder`."""
    agent_id: bool = follows(lambda keys: keys["network"] not in ("attention", "graph"))
    """Tell a shared network which agent it acts for. On by default, except under `attention` and `graph`."""
    last_action: bool = False
    """Give each agent its last action as an input."""
    last_reward: bool = False
    """Give each agent the team's last reward as an input."""
    sharing: Literal["all", "groups", "none"] = "all"
    """Which agents share a network."""
    obs: ObservationScaling = ObservationScaling(standardise=True)
    """Preprocessing of observations other than images: scale, then standardise, then clip."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.core == "none" and self.core_layers > 1:
            raise ValueError("core_layers would be ignored with `core: none`. Use `layers` instead.")
        if self.encoder_args and not self.encoder:
            raise ValueError("encoder_args would be ignored without `encoder`.")
        if self.network_args and self.network == "default":
            raise ValueError("network_args would be ignored by the default network. Set `network` too.")
        return self

    @property
    def widths(self) -> list[int]:
        return self.layers if isinstance(self.layers, list) else [self.hidden_size] * self.layers


class LearningSettings(Section):
    learner: PartName | None = None
    """Your own changes to the algorithm's objective, as `file.py:Class`."""
    learner_args: dict[str, Any] = {}
    """Passed to `learner`, or to your own `algo`."""
    actor: PartName | None = None
    """Your own changes to how the agents act and explore, as `file.py:Class`."""
    actor_args: dict[str, Any] = {}
    """Passed to `actor`, or to the actor of your own `algo`."""
    gamma: Fraction = 0.99
    """The discount. Under a time limit T below 250 the default is 1 − 2.5 / T, and at least 0.9.
    For a team's Q-learner it is 0.95 where the limit is over 200, or unknown. For a policy gradient with
    `own_reward` it is 0.97 where the limit is unknown. For a team's `maddpg`, `matd3` or `facmac` it is
    0.95 where the limit is unknown. A policy gradient that starts from its `baseline` gets 0.967 to 0.98."""
    typical_elapsed: PositiveFloat | None = None
    """With `elapsed`, the duration that `gamma` discounts. By default the mean step's in random play."""
    lr: NonNegativeFloat = 1e-3
    """The learning rate. From 200,000 steps up, PPO's is 0.002 for a team or a batched env."""
    lr_schedule: Schedule = Schedule()
    """A factor on `lr`. With `steps` unset it spans the run. With `init_from` the default warms up."""
    optimizer: OptimizerSettings = OptimizerSettings()
    """The optimizer and its settings."""
    grad_clip: PositiveFloat | None = 10.0
    """A bound on the gradient's norm."""
    grad_clip_by: Literal["global", "variable"] = "global"
    """Whether that is the norm of all gradients together, or of each variable's."""
    l1: NonNegativeFloat = 0.0
    """Weight of an L1 penalty on weight matrices."""
    l2: NonNegativeFloat = 0.0
    """Weight of an L2 penalty on weight matrices."""
    reward: Scaling = Scaling(standardise=True)
    """Preprocessing of the rewards learnt from: scale, then clip, then standardise."""
    epsilon: Epsilon = Epsilon(start=0.0, end=0.0)
    """The chance of a random legal action. A number is constant; the default falls over 15% of the run."""
    exploration: Exploration = Exploration()
    """Other kinds of exploration."""
