"""`marl.Agent`: a learner for programs that run their own env loop."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.building import build_actor
from marl.algorithms import check_fit, parse_config
from marl.api.agent_io import Translator, bool_outline, team_spec
from marl.api.export import export_live
from marl.api.names import named
from marl.config import stored
from marl.config.checks.ignored import refuse_ignored
from marl.config.common import Config
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.evaluation.policy import Policy
from marl.evaluation.trained import Trained
from marl.files import write_error
from marl.runners.collector import exploring_agent
from marl.runners.player import Player
from marl.runners.system import build_system
from marl.runtime import onednn_allowed, start_tensorflow
from marl.runtime.scratch import Scratch
from marl.runtime.settings import own_settings, script_is_eager
from marl.store import archive
from marl.training import planning
from marl.training.own_network import with_own_core, with_own_exploration
from marl_envs import TeamSpec
from marl_envs.codec.spaces import plain_key
from marl_envs.fields import check_reported
from marl_envs.spec import Arrays

_REPLAY = "replay-" + "[0-9a-f]" * 8  # the folders that `save` makes, and may remove
# Keys for envs, evaluation and run folders, none of which an Agent has.
_NOT_OURS = (
    "env",
    "eval_",
    "checkpoint_",
    "keep_",
    "wandb_",
    "log_",
    "workers",
    "wrapper",
    "tasks",
    "opponents",
    "partners",
    "teams",
    "past_",
    "limits",
    "baseline",
    "from_baseline",
    "histograms",
    "init_",
    "dataset",
    "held_out",
    "replay_",
    "runner",
    "actors",
    "ray_",
    "epsilon_spread",
)


class Agent:
    """A learner that your program calls: `act`, then `observe`, and `update` as often as you like.

    Args:
        observation_space: A Gymnasium space, or a dict of them by name.
        action_space: Likewise. `bool` stands for a yes-or-no action.
        agents: The names of a team's agents. Spaces are then common to all, or in a dict by agent,
            and values come and go in PettingZoo's dicts.
        state_space: The global state, for mixers and central critics.
        num_envs: Makes every call batched: each value is a list with an entry for each env, or arrays
            with that leading axis.
        settings: Config keys. `steps` sets the length of the schedules; without it `lr` stays constant.
    """

    _chosen: Arrays  # the action that awaits its outcome
    _alive: np.ndarray  # [E, N], the agents that it was chosen for
    _step: int
    _updated_at: int

    def __init__(
        self,
        algo: str,
        observation_space: Any,
        action_space: Any,
        *,
        agents: Sequence[Any] | None = None,
        state_space: Any = None,
        num_envs: int | None = None,
        **settings: Any,
    ) -> None:
        for key in settings:
            if key.startswith(_NOT_OURS) or key == "team":
                raise InputError(
                    f"'{key}' would be ignored: an Agent has no env, evaluation or run folder. Remove it."
                )
        scheduled = any(
            key.startswith(("steps", "lr_schedule")) and key != "steps_per_update" for key in settings
        )
        settings = named(settings | {"algo": algo})
        if not scheduled:
            settings = settings | {"lr_schedule.shape": "constant"}
        document = override(Document({}), settings)
        usual = parse_config(document, imports=True)
        spec = team_spec(observation_space, action_space, state_space, agents, usual)
        check_fit(usual, spec)
        if usual.elapsed and not usual.typical_elapsed:
            raise InputError("An Agent has no env to measure `typical_elapsed` in. Give it with `elapsed`.")
        round_steps = usual.resolved(spec).round_steps
        config = parse_config(
            override(document, {"num_envs": 1 if num_envs is None else num_envs}), imports=True
        )
        config = config.with_defaults(rollout_steps=max(1, round_steps // (num_envs or 1)))
        config = with_own_exploration(planning.with_absolute_paths(config))
        config = with_own_core(config, spec).resolved(spec)
        refuse_ignored(document, config.model_dump(), spec)
        planning.check_fits_in_memory(config, spec)
        self._build(config, spec, num_envs, bool_outline(action_space))
        self._learning.start_from(config.given_weights(spec), "the config's files", whole=False)

    def reset(self, envs: Sequence[int] | None = None) -> None:
        """Start new episodes, in all envs or in these. At an episode's end `observe` does so itself."""
        indices = self._indices if envs is None else np.unique(np.asarray(envs, np.intp))
        if not np.isin(indices, self._indices).all() or (self._chosen and len(indices) < len(self._indices)):
            raise InputError(
                "reset takes numbers below num_envs, and only some of them once observe has followed act."
            )
        self._chosen = {}
        self._player.cut(indices)
        self._restart(indices)

    def act(
        self, observation: Any, info: Any = None, *, state: Any = None, deterministic: bool = False
    ) -> Any:
        """Choose an exploring action. Call `observe` next.

        With `deterministic` it is the greedy action instead, and the call changes nothing at all. `info`
        is needed where it holds action masks.
        """
        io = self._translator
        if self._chosen and not deterministic:
            raise InputError("act was called twice. Call observe in between, or pass deterministic=True.")
        codecs = io.scratch() if deterministic else io.codecs
        seen = io.encode(codecs, observation, info, state, learns=not deterministic)
        if deterministic:
            self._greedy.follow(self._actor)
            chosen = self._greedy.act(self._indices, seen, self._step)
        else:
            self._alive = seen["acting"]
            self._player.amend(self._indices, seen)
            chosen = self._chosen = self._actor.act(self._indices, seen, self._step)
        return io.decode(codecs, self._actor.actions_in(chosen), isinstance(observation, list))

    def observe(
        self,
        observation: Any,
        reward: Any,
        terminated: Any = False,
        truncated: Any = False,
        info: Any = None,
        *,
        state: Any = None,
    ) -> None:
        """Record the outcome of the last action, in the order of Gymnasium's and PettingZoo's `step`.

        Where the episode ended, `observation` is its final one, and the next `act` starts a new episode.
        """
        if not self._chosen:
            raise InputError("observe has no action to go with. Call act first, without deterministic=True.")
        result = self._translator.outcomes(
            self._config,
            self._alive,
            observation=observation,
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            info=info,
            state=state,
        )
        self._reported.update(result.fields)
        self._player.observe(self._indices, self._chosen, result)
        self._chosen = {}
        self._step += len(self._indices)
        ended = self._indices[result.terminated | result.truncated]
        if len(ended):
            self._restart(ended)
        self._learning.add(self._player.recorder.take())

    def update(self, *, per_instance: bool = False) -> dict[str, Any]:
        """Run the updates that are due after the steps so far, and return their mean metrics, or `{}`.

        With `per_instance`, "losses" holds the loss of each step that was learnt from, before the update.
        """
        if self._chosen:
            raise InputError("update was called between act and observe. Call observe first.")
        learning = self._learning
        if not learning.schedule.steps_per_update:
            if self._step - self._updated_at < self._config.round_steps:
                return {}
            self._player.cut()
            learning.add(self._player.recorder.take())
        if not learning.updates and (learning.owed(self._step) or not learning.schedule.steps_per_update):
            check_reported(self._config.record_info, self._reported, (), "the info that observe was given")
        losses: list[np.ndarray] = []

        def note_losses(batch: Arrays, progress: float) -> None:
            if per_instance:
                losses.append(learning.updater.step_losses(batch, progress))

        run_updates = learning.due(self._step, note_losses)
        run_updates()
        metrics: dict[str, Any] = learning.tally.take()
        if metrics:
            self._updated_at = self._step
            learning.sync(self._step)
            metrics["updates"] = learning.updates
            if per_instance:
                metrics["losses"] = np.concatenate(losses)
        return metrics

    def policy(self) -> Policy:
        """Make a greedy policy on the current weights, with its own hidden state, for test episodes."""
        return Policy(Trained(self._config, self._actor.spec, self._model))

    def export(self, path: str | Path, format: str | None = None) -> Path:
        """Write the current policy as "savedmodel" or "onnx", or the weights as "npz"."""
        ranges = self._learning.ranges.ranges()
        return export_live(
            self._config, self._learning.network, self.get_weights(), ranges, path, format
        ).path

    def get_weights(self) -> dict[str, np.ndarray]:
        """Copy the trained weights and their normalisers into a dict, by name."""
        return {name: np.array(variable.numpy()) for name, variable in self._learning.weights.items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Put weights from `get_weights` into every copy of the networks. They must all fit."""
        self._learning.start_from(dict(weights), "the mapping given to set_weights")

    def save(self, path: str | Path) -> None:
        """Write everything, replay included, to a folder. An earlier save stays until this one is whole."""
        folder = Path(path)
        if (
            folder.exists()
            and not (folder / "agent.npz").exists()
            and not (folder.is_dir() and set(folder.iterdir()) == set(folder.glob(_REPLAY)))
        ):
            raise InputError(f"{folder} holds something other than a saved Agent. Choose another path.")
        replay = folder / f"replay-{uuid.uuid4().hex[:8]}"
        state = {
            "config": stored.to_json(self._config.model_dump()),
            "spec": self._actor.spec.to_json(),
            "loop": [self._batched, self._bools, self._step, self._updated_at, replay.name],
            "learning": self._learning.state(),
            "actor": self._actor.state(),
            "recorder": self._player.recorder.state(),
            "chosen": self._chosen,
            "alive": self._alive,
            "waiting": self._translator.waiting,
            "flagged": self._translator.flagged,
            "others": [plain_key(key, "The observations") for key in self._translator.others],
        }
        try:
            replay.mkdir(parents=True)
            for name in self._learning.buffer.files():
                shutil.copyfile(self._replay / name, replay / name)
        except OSError as error:
            raise write_error(replay, error) from error
        archive.write_state(folder / "agent.npz", state)
        for earlier in set(folder.glob(_REPLAY)) - {replay}:
            shutil.rmtree(earlier)

    @classmethod
    def load(cls, path: str | Path) -> Agent:
        """Load an agent that continues exactly as the saved one would. Only stacked frames start afresh."""
        file = Path(path, "agent.npz")
        if not file.is_file():
            raise InputError(
                f"{path} is not a saved Agent: it has no agent.npz. For a run folder, use load_policy."
            )
        state = archive.read_state(file)
        agent = cls.__new__(cls)
        num_envs, bools, step, updated_at, replay = state["loop"]
        config = parse_config(Document(stored.from_json(state["config"])), imports=True)
        agent._build(config, TeamSpec.from_json(state["spec"]), num_envs, bools)
        for shard in Path(path, replay).glob("*"):
            shutil.copy(shard, agent._replay)
        agent._learning.restore(state["learning"], str(file))
        agent._actor.restore(state["actor"])
        agent._player.recorder.restore(state["recorder"])
        agent._step = step
        agent._updated_at = updated_at
        agent._chosen = state["chosen"]
        agent._alive = state["alive"]
        agent._translator.waiting = state["waiting"]
        agent._translator.flagged = state["flagged"]
        agent._reported = set(state["recorder"]["open"])  # the saved agent has looked for them
        agent._translator.others = list(state["others"])
        return agent

    def _build(self, config: Config, spec: TeamSpec, num_envs: int | None, bools: Any) -> None:
        with onednn_allowed(config.onednn):
            start_tensorflow(config.threads, device=config.device)
        from marl.agents.model import NetworkModel
        from marl.runners.learning import Learning

        self._config = config
        self._batched = num_envs
        self._bools = bools
        self._scratch = Scratch("marl-replay-")
        self._replay = self._scratch.path / "replay"
        self._replay.mkdir()
        for_update = config.replaced(eager=True) if script_is_eager() else config
        with own_settings(config.seed):
            system = build_system(for_update, spec, self._replay)
            self._learning = Learning(config, system)
        self._indices = np.arange(num_envs or 1)
        self._actor = exploring_agent(
            config, spec, NetworkModel(system.explore, config.kernels), system.actor, len(self._indices)
        )
        self._model = NetworkModel(self._learning.network, config.kernels)
        self._greedy = TeamAgent(build_actor(config, spec, system.actor, self._model), len(self._indices))
        self._player = Player(config, self._actor)
        self._reported: set[str] = set()  # the fields that `observe` has been given
        self._translator = Translator(spec, num_envs, bools, (config.frame_stack or 1) > 1)
        self._chosen = {}
        self._alive = np.ones((len(self._indices), spec.n_agents), bool)
        self._step = self._updated_at = 0

    def _restart(self, indices: np.ndarray) -> None:
        self._player.begin(indices)
        self._translator.reset(indices)
