"""A way to act: all that collection, evaluation, `Policy` and exports know of an algorithm."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from marl.agents.exploration import Explorer
from marl.batch import EXTRA, presence_key
from marl.errors import RunError
from marl_envs import TeamSpec
from marl_envs.codec.resize import entity_counts
from marl_envs.spec import Arrays, Layout, allocate

Shapes = dict[str, tuple[int, ...]]


class Model(Protocol):
    """The functions of an `AgentNetwork` on NumPy arrays, whether TensorFlow or an export runs them.

    Attributes:
        layouts: The inputs of each function, by its name.
    """

    layouts: dict[str, Layout]

    def call(self, function: str, inputs: Arrays) -> Arrays: ...

    def facts(self) -> dict[str, Any]: ...

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> Model: ...


@dataclass(frozen=True)
class ActorSpec:
    """What an actor is built from.

    Attributes:
        team: The env's `TeamSpec`.
        model: The agents' network. It is None where only `begin` and `records` are asked for their shapes.
        config: The run's settings. An export has few of them, and none in a small install.
        explorer: The random numbers and the schedules of training. Without it the actor is greedy.
    """

    team: TeamSpec
    model: Any = None
    config: Any = None
    explorer: Any = None

    @property
    def n_agents(self) -> int:
        """N."""
        return self.team.n_agents

    @property
    def n_actions(self) -> int:
        """A, the number of an agent's discrete actions; 0 if it has none."""
        return math.prod(self.team.action_sizes) if self.team.action_sizes else 0


class Actor:
    """Chooses a team's actions in E envs at once, in NumPy. Further arguments come from `actor_args`.

    An episode calls `begin` once. Each step then calls `advance` and `select`, which runs the network and,
    in training, calls `explore`.

    Attributes:
        acts_alone: Whether an agent's action depends on that agent's own inputs alone.
        memory_size: The width of the hidden state that each agent carries from step to step.
        scores_combinations: Whether there is a score for each combination of an agent's action branches.
        step: The run's step, which drives the schedules.
        scores: The network's scores `[E, N, P]` at the latest step.
        envs: During `explore`, the envs' indices `[E]`.
        inputs: During `explore`, what `select` was given.
        greedy: During `explore`, the network's best `actions [E, N, K]` and `controls [E, N, C]`.
    """

    acts_alone = True
    memory_size = 0
    scores_combinations: ClassVar[bool] = False
    scores: np.ndarray
    envs: np.ndarray
    inputs: Arrays
    greedy: Arrays

    def __init__(self, spec: ActorSpec) -> None:
        self.spec = spec
        self.model: Model = spec.model
        self.explorer: Explorer = spec.explorer
        self.step = 0
        self._noted: Arrays | None = None  # what `record` and `keep` were given during `explore`
        self._is_users = is_users(type(self))
        if self.model is not None and "step" in self.model.layouts:
            self._network = _StepFunction(self.model, spec.team)
            self.memory_size = self._network.memory_size
            self.acts_alone = self.acts_alone and not self.model.facts().get("communicates")

    # What a way to act is made of

    def begin(self, rng: np.random.Generator) -> Arrays:
        """Draw the arrays `[N, k]` that one episode keeps, by name.

        They reach `inputs.extras` and the batch, except those whose names start with an underscore.
        """
        return {}

    def advance(self, inputs: Arrays, rng: np.random.Generator) -> Arrays:
        """Return the kept arrays `[E, N, k]` that change, before the network sees this step's `inputs`."""
        return {}

    def explore(self, scores: np.ndarray, legal: Any, rng: np.random.Generator) -> Any:
        """Choose in training, given `scores` and `legal [E, N, A]`.

        Return the choices `[E, N]`, or `[E, N, K]` for K branches. With continuous actions, return a dict of
        `controls [E, N, C]` and any `actions`.
        """
        raise NotImplementedError(
            f"{type(self).__name__} needs a method explore(self, scores, legal, rng), or a base class that "
            "has one, such as EpsilonGreedy."
        )

    def records(self) -> Shapes:
        """Declare the shape, for one env, of each array that training records as `batch[name]`."""
        return {}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        """Choose for the envs with the indices `envs [E]`, at the run's `step`.

        `inputs` holds the observation `[E, N, ...]`, the last action and reward, the hidden state `memory`
        and the kept arrays. The result holds the `actions` and `controls` `[E, N, ...]`, the new `memory`,
        any kept arrays that change and, in training, the arrays that `records` declares.
        """
        greedy = self.run(inputs)
        scores = self.scores = greedy.pop("scores")
        if not self.explorer:
            return greedy
        self.envs = envs
        self.inputs = inputs
        self.greedy = greedy
        self.step = step
        legal = inputs.get("legal")
        if self._is_users:  # who may write into them
            scores = scores.copy()
            legal = None if legal is None else self._legal_like_scores(legal)
        noted = self._noted = {}
        chosen = self.explore(scores, legal, self.explorer.rng)
        self._noted = None
        return greedy | self._as_actions(chosen) | noted

    def state(self) -> Any:
        """Return the attributes that change in training, as arrays and plain data, for a checkpoint."""
        return None

    def restore(self, state: Any) -> None:
        """Take back what `state` returned."""

    # What those can use

    @property
    def training(self) -> bool:
        """Whether it explores. It does not in evaluation, nor in a policy unless that is asked to sample."""
        return self.explorer is not None

    @property
    def progress(self) -> float:
        """A number that runs from 0 to 1 over the run. It is 1 outside training."""
        return self.explorer.progress(self.step) if self.explorer else 1.0

    @property
    def epsilon(self) -> float:
        """The current value of the key `epsilon`. It is 0 outside training."""
        return self.explorer.epsilon(self.step) if self.explorer else 0.0

    def run(self, inputs: Arrays) -> Arrays:
        """Run the network, and return its `scores`, best `actions` or `controls`, and next `memory`."""
        return self._network(inputs)

    def record(self, name: str, array: Any) -> None:
        """From `explore`: store `array [E, ...]` with this step, under a name that `records` declares."""
        self._note(name, np.array(array, np.float32))

    def keep(self, name: str, array: Any) -> None:
        """From `explore`: replace one of the kept arrays by `array [E, N, k]`, from the next step on."""
        self._note(name, np.asarray(array))

    @cached_property
    def recorded(self) -> Layout:
        """What `records` declares, as fields of the batch."""
        return {name: (tuple(shape), np.dtype(np.float32)) for name, shape in self.records().items()}

    def _note(self, name: str, array: np.ndarray) -> None:
        if self._noted is None:
            raise RunError(
                f"{type(self).__name__} calls record or keep for '{name}' outside explore. "
                "From `advance` or `select`, return the array instead."
            )
        self._noted[name] = array

    def _legal_like_scores(self, legal: np.ndarray) -> np.ndarray:
        """Copy the branches' masks, combined where the scores are."""
        if not self.scores_combinations:
            return legal.copy()
        combined = np.ones((*legal.shape[:2], 1), bool)
        for branch in np.split(legal, np.cumsum(self.spec.team.action_sizes)[:-1], axis=-1):
            combined = (combined[..., None] & branch[..., None, :]).reshape(*legal.shape[:2], -1)
        return combined

    def _as_actions(self, chosen: Any) -> Arrays:
        """Lay out what `explore` returned as the env takes it."""
        arrays = dict(chosen) if isinstance(chosen, dict) else {"actions": chosen}
        if self._is_users:
            arrays = {key: np.asarray(array) for key, array in arrays.items()}
            for key in self.spec.team.action_layout().keys() - arrays.keys():
                raise RunError(
                    f"{type(self).__name__}.explore returns no `{key}`. With continuous actions, return a "
                    "dict of `controls` [E, N, C] and, for any discrete ones, `actions`."
                )
        actions = arrays.get("actions")
        if actions is not None and actions.ndim == 2:
            sizes = self.spec.team.action_sizes
            is_combined = len(sizes) > 1 and self.scores_combinations
            arrays["actions"] = (
                np.stack(np.unravel_index(actions, sizes), -1) if is_combined else actions[..., None]
            )
        return arrays


class _StepFunction:
    """Calls a model's function `step`, whose rows are agents or whole teams, with arrays `[E, N, ...]`."""

    def __init__(self, model: Model, team: TeamSpec) -> None:
        self._model = model
        self._team = team
        self._layout = model.layouts["step"]
        self._sources = {key: key.removeprefix(EXTRA) for key in self._layout} | (
            {"alive": presence_key(team)} if "alive" in self._layout else {}
        )
        self._takes_teams = model.facts().get("rows") == "teams"
        self._constants: Arrays = {}
        self._count = -1  # the number of envs that the constants are for
        self.memory_size = self._layout["memory"][0][-1] if "memory" in self._layout else 0

    def __call__(self, inputs: Arrays) -> Arrays:
        count, n = inputs["acting"].shape
        if count != self._count:
            self._constants = self._constants_for(count)
            self._count = count
        given = self._constants | inputs
        if "last_reward" in self._layout:
            given["last_reward"] = inputs["last_reward"].repeat(n).reshape(count, n)
        if self._takes_teams:
            outputs = self._model.call("step", {key: given[name] for key, name in self._sources.items()})
        else:
            layout = self._layout
            flat = {key: given[name].reshape(-1, *layout[key][0]) for key, name in self._sources.items()}
            outputs = {key: x.reshape(count, n, -1) for key, x in self._model.call("step", flat).items()}
        finite = np.isfinite(outputs["scores"])
        if not finite.all():
            raise diverged(self._team.agents[np.argwhere(~finite)[0, 1]])
        if self.memory_size:
            outputs["memory"] = outputs.pop("next_memory")
        return outputs

    def _constants_for(self, count: int) -> Arrays:
        """Make the inputs that no env gives. Any other that a team's model has, such as noise, is zero."""
        constants = {"agent": np.tile(np.arange(self._team.n_agents, dtype=np.int32), (count, 1))}
        if not self._takes_teams:
            return constants
        entities = np.array(list(entity_counts(self._team).values()), np.int32)
        return allocate(self._layout, count) | constants | {"entities": np.tile(entities, (count, 1))}


def joined(own: type[Actor], usual: type[Actor]) -> type[Actor]:
    """Make a class that looks in `own` first, and then in `usual`."""
    if issubclass(own, usual) or issubclass(usual, own):
        return own if issubclass(own, usual) else usual
    return type(own.__name__, (own, usual), {"__module__": own.__module__})


def own_classes(kind: type) -> list[type]:
    """List an actor's class and its bases, less the toolkit's."""
    return [base for base in kind.__mro__[:-1] if is_users(base)]


def is_users(kind: type) -> bool:
    """Tell whether a class is not one of the toolkit's."""
    return not kind.__module__.startswith("marl.")


def diverged(whom: str) -> RunError:
    """Make the error for scores that are not finite."""
    return RunError(
        f"The network gave NaN or infinite action scores for {whom}. If it was training, it has "
        "diverged: lower `lr`, or scale observations and rewards with `obs.*` and `reward.*`."
    )
