"""Import an OG-MARL vault: Flashbax's arrays `[B, T, N, ...]`, in which episodes lie end to end."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore

from marl.api.importing import spaces
from marl.api.importing.spans import Found, Span, write_spans
from marl.config.keys import TaskSettings
from marl.errors import InputError, one_line
from marl_envs import TeamSpec
from marl_envs.compare import check_alike
from marl_envs.fields import INFO
from marl_envs.spec import Arrays
from marl_envs.team import team_rewards

_NEEDED = ("observations", "actions", "rewards", "terminals", "truncations")
_ROUNDING = 1e-3  # by which a control may pass its bound


def import_vault(source: Path, out: Path, task: TaskSettings) -> Found:
    """Write a vault as a dataset, and say what it holds."""
    try:
        vault = _Vault(source, task)
        write_spans(out, vault.spec, vault.team_reward, task.record_info, vault.spans(), vault.read)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"The vault {source} is damaged ({one_line(error)[:200]}). Fetch it again."
        ) from None
    spec = vault.spec
    action = f"a choice among {spec.action_sizes[0]}" if spec.action_sizes else f"{spec.n_controls} amounts"
    return [
        ("agents", str(spec.n_agents)),
        ("observation", f"{spec.obs_size} numbers, and {spec.state_size or 'none'} in the state"),
        ("action", action),
        ("reward", f"the agents' {vault.team_reward}"),
    ]


class _Vault:
    """Reads a vault's B logs as one long log, a piece at a time."""

    def __init__(self, path: Path, task: TaskSettings) -> None:
        self._path = path
        self._record_info = task.record_info
        structure = json.loads((path / "metadata.json").read_bytes()).get("structure_shape", {})
        held = [*structure, *(f"infos.{name}" for name in structure.get("infos", ()))]
        wanted = [*_NEEDED, *(f"infos.{name}" for name in task.record_info)]
        for name in (name for name in wanted if name not in held):
            raise InputError(
                f"The vault {path} lacks '{name}'. It has: {', '.join(held) or 'an older layout'}."
            )
        self._length = int(self._open("vault_index").read().result()[0])
        if not self._length:
            raise InputError(f"The vault {path} holds no steps. Give one that has episodes.")
        wanted += [name for name in ("infos.state", "infos.legals") if name in held]
        self._arrays = {name: self._open(f"{name}.")[:, : self._length] for name in wanted}
        self._count = self._arrays["rewards"].shape[0] * self._length
        # OG-MARL scores the mean, since most of its envs give each agent a copy of the team's reward.
        self.team_reward = task.team_reward if "team_reward" in task.model_fields_set else "mean"
        self.spec = self._spec(spaces.spec_of_env(task) if task.env else None)

    def spans(self) -> list[Span]:
        """Find the episodes. A vault holds no final observations."""
        terminals, truncations = (self._flat(name, 0, self._count) != 0 for name in _NEEDED[3:])
        ends = (terminals | truncations).all(axis=1)
        ends[self._length - 1 :: self._length] = True
        stops = np.flatnonzero(ends) + 1
        terminated = (terminals & ~truncations).all(axis=1)
        return [
            Span(int(start), int(stop - start), has_final=False, terminated=bool(terminated[stop - 1]))
            for start, stop in zip([0, *stops], stops, strict=False)
        ]

    def read(self, start: int, stop: int) -> Arrays:
        """Give the fields of these steps, `[S, ...]`."""
        spec = self.spec
        team = (stop - start, spec.n_agents, -1)
        own = self._flat("rewards", start, stop)
        actions = self._flat("actions", start, stop).reshape(team)
        moments = {
            "obs": self._flat("observations", start, stop).reshape(team),
            "own_reward": own,
            "reward": team_rewards(own, None, self.team_reward),
            "alive": np.ones(team[:2], bool),
        }
        moments |= {INFO + name: self._flat(f"infos.{name}", start, stop) for name in self._record_info}
        if spec.state_size:
            moments["state"] = self._flat("infos.state", start, stop)
        if spec.n_controls:
            return moments | {"acting": moments["alive"], "controls": self._controls(actions)}
        moments["legal"] = np.ones((*team[:2], spec.action_sizes[0]), bool)
        if "infos.legals" in self._arrays:
            moments["legal"] = self._flat("infos.legals", start, stop).reshape(team) != 0
            # SMAC's dead see zeros and can only wait.
            moments["alive"][:] = moments["obs"].any(axis=-1) | moments["legal"][..., 1:].any(axis=-1)
        return moments | {"acting": moments["alive"], "actions": actions * moments["alive"][..., None]}

    def _controls(self, actions: np.ndarray) -> np.ndarray:
        if self.spec.native:
            entries = [spaces.action_entries(self.spec, agent) for agent in range(self.spec.n_agents)]
            for agent, own in enumerate(entries):
                actions[:, agent, : len(own)] = spaces.encoded_actions(actions[:, agent, : len(own)], own)[
                    "controls"
                ]
        elif np.abs(actions).max() > 1 + _ROUNDING:
            raise InputError(
                f"The actions in {self._path} go beyond ±1. Give --env, which states their bounds."
            )
        return actions

    def _spec(self, of_env: TeamSpec | None) -> TeamSpec:
        sizes = {name: int(np.prod(array.shape[2:])) for name, array in self._arrays.items()}
        agents = sizes["rewards"]
        actions = self._arrays["actions"]
        is_choice = actions.dtype.numpy_dtype.kind in "iu" or (actions.ndim == 3 and "infos.legals" in sizes)
        choices = sizes.get("infos.legals", 0) // agents
        if is_choice and not choices:
            choices = int(self._flat("actions", 0, self._count).max()) + 1
            choices = max(choices, *of_env.action_sizes, 0) if of_env else choices
        spec = TeamSpec(
            agents=tuple(f"agent_{i}" for i in range(agents)),
            obs_size=sizes["observations"] // agents,
            state_size=0 if of_env else sizes.get("infos.state", 0),
            action_sizes=(choices,) if is_choice else (),
            control_sizes=() if is_choice else (sizes["actions"] // agents,) * agents,
        )
        if of_env:
            check_alike(spec, of_env, "The env", owner="dataset")
        return of_env or spec

    def _flat(self, name: str, start: int, stop: int) -> np.ndarray:
        """Read these steps of an array, as `[S, numbers]`."""
        length = self._length
        pieces = [
            self._arrays[name][log, max(start - log * length, 0) : min(stop - log * length, length)]
            .read()
            .result()
            for log in range(start // length, (stop - 1) // length + 1)
        ]
        values = np.concatenate(pieces).reshape(stop - start, -1)
        for step in start + np.flatnonzero(~np.isfinite(values).all(axis=1)):
            raise InputError(f"'{name}' in the vault {self._path} is not finite at step {step}. Mend it.")
        return values

    def _open(self, name: str) -> Any:
        store = {
            "driver": "ocdbt",
            "base": {"driver": "file", "path": f"{self._path.absolute()}/"},
            "path": name,
        }
        return tensorstore.open({"driver": "zarr", "kvstore": store}, read=True).result()
