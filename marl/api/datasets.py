"""Write a user's own logs as a dataset."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from marl.api.names import named
from marl.api.outcomes import Ending, ending_of, fields_of, rewards_of
from marl.config.keys import TaskSettings
from marl.data.episode_file import episode_file, finished
from marl.errors import InputError
from marl.evaluation.tasks import env_config, task_settings
from marl.files import new_path
from marl_envs import TeamSpec
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import check_names
from marl_envs.fields import check_reported, own_fields
from marl_envs.loading.names import nearest
from marl_envs.spec import Arrays, Layout, allocate
from marl_envs.vector.build import Builder

log = logging.getLogger("marl")

_KEYS = ("observations", "actions", "rewards", "terminated", "truncated", "infos", "states")


def write_dataset(path: str | Path, episodes: Iterable[Mapping[str, Any]], env: Any, **settings: Any) -> Path:
    """Store episodes that are in an env's own observations and actions, for the key `dataset`.

    Args:
        path: A new HDF5 file.
        episodes: Each is a dict. `actions` and `rewards` are lists with an entry for each step, and
            `observations` has one more, the last. `terminated` says that the task ended, and was not just
            cut off. Like `truncated`, it is the last step's flag or dict of flags, or a list of each step's.
            `infos` are needed for masks and `record_info`, and `states` are optional. Both go with
            `observations`.
        env: A name or a factory. Only its spaces are read.
        settings: The env's keys, such as `env_args` and `team_reward`.
    """
    task = task_settings({}, named(settings | {"env": env}))
    episodes = list(episodes)
    if not episodes or not all(isinstance(episode, Mapping) for episode in episodes):
        raise InputError("episodes must be a list of dicts, each with observations, actions and rewards.")
    out = new_path(path, "The dataset")
    for row, episode in enumerate(episodes):
        _check_lengths(episode, row, needs_states="states" in episodes[0])
    spec, agents = Builder(env_config(task)).declared(_as_list(episodes[0].get("states", [None]))[0])
    if "states" not in episodes[0]:
        spec = replace(spec, state_size=0, state_images=())
    spec = replace(spec, max_episode_steps=_shorter(spec.max_episode_steps, task.max_episode_steps))
    write_episodes(out, episodes, spec, [agent for agent in agents if str(agent) not in spec.agents], task)
    return out


def write_episodes(
    out: Path, episodes: Sequence[Mapping[str, Any]], spec: TeamSpec, others: list[Any], task: TaskSettings
) -> None:
    """Convert episodes of the team `spec`, in which `others` may appear too, and write them."""
    codec = Codec(replace(spec, masks={}, fits_spaces=True), has_opponents=bool(others))
    clipped = []
    reported: set[str] = set()
    with episode_file(out, spec, task.team_reward, task.record_info, len(episodes), 1) as file:
        for row, episode in enumerate(episodes):
            codec.reset()
            steps = _Log(episode, codec, others, task, reported).steps()
            arrays = _joined(steps, len(episode["actions"]), row, spec, file.layout)
            file.write(row, 0, {key: array[None] for key, array in arrays.items()})
            clipped.append(codec.clipped_share)
        check_reported(task.record_info, reported, (), "the episodes' `infos`")
    if share := np.average(clipped, weights=[len(episode["actions"]) for episode in episodes]):
        log.warning(f"{100 * share:.3g}% of the logged actions lay outside their bounds, and were clipped.")


def _shorter(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


def _check_lengths(episode: Mapping[str, Any], row: int, needs_states: bool) -> None:
    for key in episode.keys() - set(_KEYS):
        raise InputError(f"Episode {row} has '{key}'.{nearest(key, _KEYS)} Its keys are: {', '.join(_KEYS)}.")
    for key in {*_KEYS[:3], *["states"] * needs_states} - episode.keys():
        raise InputError(f"Episode {row} lacks '{key}'.")
    if "states" in episode and not needs_states:
        raise InputError(f"Episode {row} has 'states', and episode 0 has none. Give them for all or none.")
    lists = [key for key in episode if key not in ("terminated", "truncated")]
    for key in lists:
        if not _is_list(episode[key]):
            raise InputError(f"Episode {row} needs a list as its '{key}', with an entry for each step.")
    steps = len(episode["actions"])
    for key in lists:
        needed = steps + (key not in ("actions", "rewards"))
        if len(episode[key]) != needed or not steps:
            raise InputError(
                f"Episode {row} has {steps} actions and {len(episode[key])} {key}. It needs at least one "
                "action, a reward for each, and one observation more: the one after the last action."
            )


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) or (not isinstance(value, Mapping) and np.ndim(value) > 0)


def _as_list(value: Any) -> list[Any]:
    """List the steps in `value`. A table gives its rows, and not the names of its columns."""
    return list(value if isinstance(value, Sequence) else np.asarray(value))


def _joined(
    steps: Iterator[tuple[Arrays, Arrays]], length: int, row: int, spec: TeamSpec, layout: Layout
) -> Arrays:
    """Stack the steps of episode number `row` into arrays `[T, ...]`, or `[T + 1, ...]` for observations."""
    arrays = allocate(layout | own_fields(spec), length + 1)
    for t in range(length + 1):
        try:
            step, of_step_before = next(steps)
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f"Episode {row}, step {t}, does not fit the env. {error}") from None
        for key, value in step.items():
            arrays[key][t] = value
        for key, value in of_step_before.items():
            arrays[key][t - 1] = value
    return finished(arrays, bool(arrays["terminated"][length]), spec, layout)


class _Log:
    """Converts one logged episode from the env's own values into arrays.

    Args:
        others: The agents outside the team.
        reported: Is given the names of the fields that the episode reports.
    """

    def __init__(
        self,
        episode: Mapping[str, Any],
        codec: Codec,
        others: list[Any],
        task: TaskSettings,
        reported: set[str],
    ) -> None:
        self._lists = {key: _as_list(value) for key, value in episode.items() if _is_list(value)}
        self._episode = episode
        self._codec = codec
        self._others = others
        self._task = task
        self._reported = reported
        self._length = len(episode["actions"])

    def steps(self) -> Iterator[tuple[Arrays, Arrays]]:
        """Yield the arrays of each step, and then those of the final observation with `terminated`.

        With each come the fields of the step before, which are reported together with the observation.
        """
        codec = self._codec
        end = Ending({})
        for t in range(self._length + 1):
            observations, infos = self._observed(t)
            is_last = t == self._length
            actions = {} if is_last else self._actions(t)
            if not is_last:
                observations = self._without_leavers(observations, actions, t)
            end = self._ending(t, observations, end) if t else Ending(observations)
            if not is_last:
                codec.note_masks(end.observations, infos)
            step = codec.encode_named(end.observations, infos, waiting=end.waiting, acts=not is_last)
            if codec.spec.state_source == "env":
                step |= codec.encode_state(self._lists["states"][t])
            fields = self._fields(t, end) if t else {}
            if is_last:
                yield step | {"terminated": np.array(end.terminated)}, fields
            else:
                yield step | self._done(t, step, actions), fields

    def _fields(self, t: int, end: Ending) -> Arrays:
        info = self._lists["infos"][t] if "infos" in self._lists else None
        fields = fields_of(info, self._codec, self._task.record_info, end)
        self._reported.update(fields)
        return fields

    def _observed(self, t: int) -> tuple[Mapping[Any, Any], Mapping[Any, Any] | None]:
        infos = self._lists["infos"][t] if "infos" in self._lists else None
        given = self._lists["observations"][t]
        if isinstance(given, Mapping) and given and self._others:
            given = {key: value for key, value in given.items() if key not in self._others}
        observations, infos = self._codec.by_agent(given, infos)
        check_names(observations, self._codec.keys, "the observations")
        return observations, infos

    def _actions(self, t: int) -> dict[Any, Any]:
        actions = self._codec.named(self._lists["actions"][t], "the actions")
        check_names(actions, [*self._codec.keys, *self._others], "the actions", extras=())
        return {key: action for key, action in actions.items() if action is not None}

    def _without_leavers(
        self, observations: Mapping[Any, Any], actions: Mapping[Any, Any], t: int
    ) -> dict[Any, Any]:
        """Drop an agent's final observation: one that it does not act on, and that no other follows."""
        following = self._lists["observations"][t + 1]
        can_leave = isinstance(following, Mapping) and len(self._codec.keys) > 1
        can_leave &= not self._codec.spec.turn_based
        return {
            key: value
            for key, value in observations.items()
            if key in actions or (value is not None and not (can_leave and following.get(key) is None))
        }

    def _ending(self, t: int, observations: Mapping[Any, Any], before: Ending) -> Ending:
        """Read the flags of the step that led to observation `t`."""
        terminated = self._flag("terminated", t - 1)
        truncated = self._flag("truncated", t - 1)

        def read(truncated: Any) -> Ending:
            return ending_of(
                self._codec,
                observations,
                terminated,
                truncated,
                before.observations,
                before.waiting,
                self._others,
            )

        end = read(truncated)
        if end.waiting and not isinstance(terminated, Mapping) and not isinstance(truncated, Mapping):
            # No flag says who has left for good, but the rest of the log shows who comes back.
            later = [seen for seen in self._lists["observations"][t + 1 :] if isinstance(seen, Mapping)]
            end = end._replace(waiting=[key for key in end.waiting if any(key in seen for seen in later)])
        is_over = end.terminated or end.truncated
        if t == self._length:
            return end if is_over else read(True)._replace(waiting=end.waiting)
        if is_over and not before.waiting:
            raise InputError(
                f"The episode ended with step {t - 1}, but the log goes on. Split it into two episodes there."
            )
        if is_over:  # for those who were present, while others are on a break
            back = {key: value for key, value in observations.items() if key in before.waiting}
            return Ending(back, before.waiting)
        return end

    def _flag(self, key: str, t: int) -> Any:
        if len(self._lists.get(key, ())) == self._length:
            return self._lists[key][t]
        return self._episode.get(key, False) if t == self._length - 1 else False

    def _done(self, t: int, seen: Arrays, actions: Mapping[Any, Any]) -> Arrays:
        """Encode the actions and rewards of step `t`, at which the agents had `seen` these arrays."""
        codec = self._codec
        acting = [key for key, acts in zip(codec.keys, seen["acting"], strict=True) if acts]
        for key in acting:
            if key not in actions:
                raise InputError(f"Agent '{key}' has an observation, and no action.")
        done = codec.encode_actions({key: actions[key] for key in acting}, seen.get("legal"), by_name=True)
        present = seen["alive" if codec.spec.turn_based else "acting"]
        reward, own = rewards_of(
            self._lists["rewards"][t], codec, present, self._task.team_reward, self._others
        )
        return done | {"reward": np.array(reward), "own_reward": own}
