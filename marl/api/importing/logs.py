"""Import a table with a row for each agent and time."""

from __future__ import annotations

from dataclasses import dataclass, fields
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from marl.api.importing import spaces
from marl.api.importing.columns import Columns, folded
from marl.api.importing.spans import Found, write_spans
from marl.api.importing.table import Table
from marl.api.importing.timeline import Timeline, timeline
from marl.config.keys import TaskSettings
from marl.data.episode_file import DURATION
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.codec.columns import column_names
from marl_envs.codec.translator import Codec
from marl_envs.fields import INFO
from marl_envs.spec import Arrays, allocate
from marl_envs.team import team_rewards

_MOST_AGENTS = 10_000
_MOST_SLOTS_A_ROW = 200  # of agents at moments, beyond which nearly all that is stored would be absence


@dataclass
class Rows:
    """A table's rows as arrays. `place` is each one's position in the `Table`."""

    place: np.ndarray
    episode: np.ndarray
    time: np.ndarray
    agent: np.ndarray
    obs: np.ndarray
    action: np.ndarray  # NaN in a row that holds only final readings
    reward: np.ndarray
    terminated: np.ndarray
    masks: np.ndarray
    info: np.ndarray

    def only(self, kept: np.ndarray) -> Rows:
        return Rows(*(getattr(self, field.name)[kept] for field in fields(self)))

    @property
    def acted(self) -> np.ndarray:
        return ~np.isnan(self.action[:, 0])


def import_table(source: Path, out: Path, task: TaskSettings, columns: Columns) -> Found:
    """Write a table as a dataset, and say what it holds."""
    spec = spaces.spec_of_env(task) if task.env else None
    try:
        table = Table(source, columns.needed)
        return _Import(table, columns.found_in(list(table.cells), task.record_info), task).write(out, spec)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


class _Import:
    def __init__(self, table: Table, columns: Columns, task: TaskSettings) -> None:
        self._table = table
        self._columns = columns
        self._task = task
        self._readings: list[str] = []  # with a name for each word of a column that holds words
        self._choices: dict[str, list[str]] = {}  # the words in each column of actions that holds words
        self._in_seconds = False
        self._notes: Found = []

    def write(self, out: Path, spec: TeamSpec | None) -> Found:
        columns = self._columns
        rows = self._sound(self._rows())
        rows = rows.only(np.argsort(rows.time, kind="stable"))
        names = spaces.in_order(list(pd.unique(rows.agent)))
        if len(names) > _MOST_AGENTS:
            raise InputError(f"'{columns.agent}' names {len(names):,} agents. The limit is {_MOST_AGENTS:,}.")
        rows.agent = pd.Index(names).get_indexer(rows.agent)
        rows.episode = pd.factorize(rows.episode)[0]
        if spec:
            self._check_env(spec)
            self._follow_names(rows, spec)
            rows.agent = np.array(spaces.seats(names, spec))[rows.agent]
        else:
            spec = spaces.spec_of_values(names, self._readings, rows.action[rows.acted], columns.continuous)
        self._check_actions(rows, spec)
        rows = self._sound(self._without_repeats(rows))
        line = timeline(rows.episode, rows.time, rows.agent)
        self._check_final_readings(rows, line)
        if self._table.bad[rows.place].any():
            rows = self._sound(rows)
            line = timeline(rows.episode, rows.time, rows.agent)

        moments = self._moments(rows, line, spec)
        acted = np.bincount(line.moment, rows.acted) > 0
        is_over = moments["ended"] | ~moments["acting"]
        if columns.episode:  # which goes on for an agent that is only away
            is_over &= moments["acting"] | ~line.is_to_come(moments["acting"] & acted[:, None])
        terminated = np.asarray(is_over.all(axis=1))
        spans = line.spans(acted, terminated, has_episodes=bool(columns.episode))
        if not spans:
            raise InputError(
                "no row is followed by another in time, so there is no step to learn from. Check --time and "
                "--episode. If each episode is one step, mark them in a column `terminated`."
            )
        recorded = [key.removeprefix(INFO) for key in moments if key.startswith(INFO)]

        def read(start: int, stop: int) -> Arrays:
            return {key: array[start:stop] for key, array in moments.items()}

        write_spans(out, spec, self._task.team_reward, recorded, spans, read)
        return self._found(rows, line, spec, moments)

    # Reading the cells

    def _rows(self) -> Rows:
        table = self._table
        columns = self._columns
        assert columns.reward
        count = len(table.cells)
        time, self._in_seconds = table.times(columns.time, columns.time_format)
        agent = table.names(columns.agent) if columns.agent else np.full(count, "agent_0", object)
        empty = {name: table.is_empty(name) for name in (*columns.readings, *columns.action, columns.reward)}
        is_absent = np.all(list(empty.values()), axis=0)
        has_no_action = np.all([empty[name] for name in columns.action], axis=0)
        is_final = has_no_action & empty[columns.reward]

        def numbers(name: str, may_be_empty: np.ndarray) -> np.ndarray:
            values = table.numbers(name)
            is_wrong = np.isnan(values)
            if is_wrong.any():
                table.fault(is_wrong & ~(may_be_empty & table.is_empty(name)), name, "is not a finite number")
            return np.nan_to_num(values)

        def numbers_or_words(name: str, may_be_empty: np.ndarray) -> tuple[np.ndarray, list[str]]:
            if empty[name].all():
                raise InputError(f"the column '{name}' is empty. Fill it in, or leave it out with --ignore.")
            # Agents of one kind may lack a reading, or an action, that others have.
            may_be_empty = may_be_empty | pd.Series(empty[name]).groupby(agent).transform("all").to_numpy()
            values = table.numbers(name)
            if np.isfinite(values).all():
                return values, []
            values, words = table.words(name, values, may_be_empty)
            return values if words else numbers(name, may_be_empty), words

        obs = []
        for name in columns.readings:
            values, words = numbers_or_words(name, is_absent)
            obs += [values == i for i in range(len(words))] or [values]
            self._readings += [f"{name}={word}" for word in words] or [name]
        action = np.empty((count, len(columns.action)))
        for i, name in enumerate(columns.action):
            values, self._choices[name] = numbers_or_words(name, is_final)
            given = values[~empty[name] & ~table.bad]
            if given.size and not self._choices[name]:  # an agent that lacks the action widens no bounds
                values = np.where(empty[name], given.min(), values)
            action[:, i] = np.where(is_final, np.nan, values.clip(0) if self._choices[name] else values)
        table.fault(has_no_action & ~is_final, columns.action[0], "is no action")

        def several(names: tuple[str, ...]) -> np.ndarray:
            return np.reshape([numbers(name, is_final) for name in names], (len(names), count)).T

        rows = Rows(
            place=np.arange(count),
            episode=table.names(columns.episode) if columns.episode else np.zeros(count, int),
            time=time,
            agent=agent,
            obs=np.stack(obs, axis=1, dtype=np.float32),
            action=action,
            reward=numbers(columns.reward, is_final),
            terminated=numbers(columns.terminated, ~table.bad) != 0
            if columns.terminated
            else np.zeros(count, bool),
            masks=(several(columns.masks) != 0) | is_final[:, None],
            info=several(columns.info),
        )
        return rows.only(~is_absent)

    def _sound(self, rows: Rows) -> Rows:
        """Refuse the table if it has bad rows or, if the user allows it, leave those out."""
        table = self._table
        rows = rows.only(~table.bad[rows.place])
        if table.bad.any() and not (self._columns.skip_bad_rows and rows.acted.any()):
            raise InputError(
                f"{table.bad.sum():,} of its {len(table.bad):,} rows cannot be used:\n{table.faults()}\n"
                "Mend them, or give --skip-bad-rows to treat them as missing."
            )
        if not rows.acted.any():
            raise InputError("no row holds an action. Name the column of actions with --action.")
        return rows

    # Checking the rows

    def _check_env(self, spec: TeamSpec) -> None:
        columns = self._columns
        if spec.obs_images or spec.obs_size != len(self._readings):
            seen = "images" if spec.obs_images else f"{spec.obs_size} numbers"
            raise InputError(
                f"the env's agents observe {seen}, and "
                f"the table has {len(self._readings)} readings: {', '.join(self._readings[:50])}. "
                "Leave others out with --ignore."
            )
        entries = max(len(spaces.action_entries(spec, agent)) for agent in range(spec.n_agents))
        if entries != len(columns.action):
            raise InputError(
                f"the env's action has {entries} entries. Give --action once for each, in order."
            )
        if columns.continuous or any(self._choices.values()):
            raise InputError(
                "the env says what the actions are. Write them as its numbers, with no --continuous."
            )

    def _follow_names(self, rows: Rows, spec: TeamSpec) -> None:
        """Put the readings in the env's order, if the env names them as the table does."""
        own = list(map(folded, self._readings))
        wanted = list(map(folded, column_names(spec, 0, "obs").values()))
        if sorted(own) == sorted(wanted):
            order = [own.index(name) for name in wanted]
            rows.obs = rows.obs[:, order]
            self._readings = [self._readings[i] for i in order]

    def _check_actions(self, rows: Rows, spec: TeamSpec) -> None:
        columns = self._columns
        if columns.masks and spec.action_sizes != (len(columns.masks),):
            raise InputError(
                f"{len(columns.masks)} columns are masks, from '{columns.masks[0]}' on, but the action is "
                "not one choice among so many. Give --env for the choices, or leave them out with --ignore."
            )
        clipped = 0
        for agent, own in _by_agent(rows):
            for i, (is_choice, low, high) in enumerate(spaces.action_entries(spec, agent)):
                values = rows.action[own, i]
                is_outside = ~np.isclose(values, values.clip(low, high), rtol=1e-6, atol=0)
                if not is_choice:
                    clipped += is_outside.sum()
                    continue
                wrong = own[is_outside | (values % 1 != 0)]
                self._table.fault(rows.place[wrong], columns.action[i], f"is no choice from {low} to {high}")
                if columns.masks:
                    is_allowed = rows.masks[own, (values.clip(low, high) - low).astype(int)]
                    self._table.fault(
                        rows.place[own[~is_allowed]], columns.action[i], "is forbidden by its mask"
                    )
        if clipped:
            self._notes.append(("clipped", f"{clipped:,} actions lay outside the env's bounds"))

    def _without_repeats(self, rows: Rows) -> Rows:
        """Drop the copies of a row, which exports that overlap have. Unlike rows for one time are bad."""
        keys = pd.DataFrame({"episode": rows.episode, "time": rows.time, "agent": rows.agent})
        shared = np.flatnonzero(keys.duplicated(keep=False))
        contents = (rows.obs, rows.action, rows.reward, rows.terminated, rows.masks, rows.info)
        values = np.column_stack([array[shared] for array in (keys.to_numpy(), *contents)])
        copies = shared[pd.DataFrame(values).duplicated()]
        rivals = np.setdiff1d(shared, copies)
        rivals = rivals[keys.iloc[rivals].duplicated(keep=False)]
        columns = self._columns
        if 2 * len(rivals) > len(keys):
            is_alike = (keys == keys.iloc[rivals[0]]).all(axis=1).to_numpy()
            first, second, *_ = self._table.cells.index[rows.place[is_alike]]
            raise InputError(
                f"most rows share their time with another, as rows {first} and {second} do. "
                "Name the column that tells them apart with --agent or --episode."
            )
        self._table.fault(rows.place[rivals], columns.time[0], "is the time of another row of this agent")
        if len(copies):
            self._notes.append(("repeats", f"{len(copies):,} rows were copies of others, and count once"))
        return rows.only(np.setdiff1d(np.arange(len(keys)), copies))

    def _check_final_readings(self, rows: Rows, line: Timeline) -> None:
        """Mark rows with no action that are not an agent's last, and an agent's second row in one step."""
        count = rows.agent.max() + 1
        slots = line.moment * count + rows.agent
        is_second = pd.Index(slots).duplicated()
        self._table.fault(
            rows.place[is_second], self._columns.time[0], "is too soon after the agent's last row"
        )
        is_last = (line.ends | line.gaps)[line.moment] | ~np.isin(slots + count, slots)
        has_ended = rows.terminated | np.isin(slots - count, slots[rows.terminated])
        self._table.fault(
            rows.place[~(rows.acted | is_last | has_ended)], self._columns.action[0], "is no action"
        )

    # Laying them out

    def _moments(self, rows: Rows, line: Timeline, spec: TeamSpec) -> Arrays:
        """Give the fields of each moment, `[S, ...]`. `ended` is true for an agent whose task has ended."""
        count = len(line.ends)
        if count * spec.n_agents > _MOST_SLOTS_A_ROW * max(len(rows.time), 10_000):
            raise InputError(
                f"of {spec.n_agents:,} agents, on average {len(rows.time) / count:.1f} have a row at one "
                "time. Let --agent name a place, such as a charger, and not each visitor."
            )
        at = (line.moment, rows.agent)

        def spread(values: np.ndarray) -> np.ndarray:
            array = np.zeros((count, spec.n_agents, *values.shape[1:]), values.dtype)
            array[at] = values
            return array

        # While others act on, an agent's final readings are of no use.
        is_present = rows.acted | (np.bincount(line.moment, rows.acted) == 0)[line.moment]
        moments = allocate(spec.action_layout(), count) | {
            "obs": spread(rows.obs * is_present[:, None]),
            "acting": spread(is_present),
            "own_reward": spread(rows.reward),
            "ended": spread(rows.terminated),
        }
        moments["reward"] = team_rewards(moments["own_reward"], moments["acting"], self._task.team_reward)
        for agent, own in _by_agent(rows):
            entries = spaces.action_entries(spec, agent)
            for key, values in spaces.encoded_actions(rows.action[own, : len(entries)], entries).items():
                if values.size:
                    moments[key][line.moment[own], agent, : values.shape[1]] = values
        if spec.action_sizes:
            free = Codec(spec).blank(1)["legal"][0, rows.agent]
            moments["legal"] = spread(free & rows.masks if self._columns.masks else free)
        for name, values in zip(self._task.record_info, rows.info.T, strict=True):
            moments[INFO + name] = spread(values)
        if not line.is_regular:
            moments.setdefault(INFO + DURATION, line.durations[:, None].repeat(spec.n_agents, axis=1))
        return moments

    def _found(self, rows: Rows, line: Timeline, spec: TeamSpec, moments: Arrays) -> Found:
        columns = self._columns
        interval = str(timedelta(seconds=line.interval)) if self._in_seconds else f"{line.interval:g}"
        found = [
            ("rows", f"{len(rows.time):,}"),
            ("agents", f"{spec.n_agents}: {', '.join(spec.agents[:20])}{', …' * (spec.n_agents > 20)}"),
            ("observation", f"{spec.obs_size} readings: {', '.join(self._readings)}"),
        ]
        for name, (is_choice, low, high) in zip(columns.action, spaces.action_entries(spec, 0), strict=False):
            words = ", ".join(f"{i} is {word}" for i, word in enumerate(self._choices[name]))
            kind = "a choice" if is_choice else "an amount"
            found.append(
                ("action", f"{name}: {kind} from {low:g} to {high:g}{f' ({words})' if words else ''}")
            )
        if columns.masks:
            found.append(("masks", ", ".join(columns.masks)))
        reward = (
            f"{columns.reward}: the agents' {self._task.team_reward} is {moments['reward'].mean():.6g} a step"
        )
        own = moments["own_reward"]
        if spec.n_agents > 1 and self._task.team_reward == "sum" and (own == own[:, :1]).all():
            reward += ". All get the same: if that is the team's reward, give --set team_reward=mean"
        found.append(("reward", reward))
        if line.is_regular:
            found.append(("time", f"a step every {interval}"))
        else:
            found.append(
                ("time", f"irregular steps of about {interval}, whose lengths are kept as '{DURATION}'")
            )
        if line.gaps.any():
            first = self._table.cells.index[rows.place[line.moment == line.gaps.argmax()].max()]
            found.append(("gaps", f"{line.gaps.sum():,}, the first after row {first}. Each ends an episode."))
        if absent := moments["acting"].size - len(rows.time):
            found.append(("absent", f"{absent:,} times an agent has no row, and neither acts nor earns"))
        if self._table.bad.any():
            found.append(("skipped", f"{self._table.bad.sum():,} bad rows:\n{self._table.faults()}"))
        return found + self._notes


def _by_agent(rows: Rows) -> list[tuple[int, np.ndarray]]:
    """List each agent with the positions of its rows that hold an action."""
    acted = np.flatnonzero(rows.acted)
    groups = pd.Series(acted).groupby(rows.agent[acted]).indices
    return [(int(agent), acted[places]) for agent, places in groups.items()]
