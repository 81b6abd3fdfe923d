"""Plays an env at random, says what the toolkit sees, and looks for the usual mistakes."""

from __future__ import annotations

import contextlib
import math
import sys
import time
import warnings
import zlib
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.check.inspector import Inspector
from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError
from marl_envs.feeds import feed_of
from marl_envs.spec import Arrays, TeamSpec
from marl_envs.team import TeamEnv
from marl_envs.vector.build import Builder, SidesWarning
from marl_envs.vector.serial import SerialEnvs

_ROW = np.zeros(1, np.intp)
_ENDLESS_STEPS = 30_000  # longer than an episode of Atari
_REPLAYED_EPISODES, _REPLAYED_STEPS = 8, 200
_LARGE_IMAGE_PIXELS = 128 * 128


class Problem(NamedTuple):
    """One finding: whether it would stop or spoil a training run, what was seen, and what to do."""

    severity: Literal["error", "warning"]
    what: str
    remedy: str


@dataclass
class Report:
    """What `check_env` found. Figures are None where no episode ended or no step was made.

    Attributes:
        kind: The interface that the env was recognised by.
        observation_spaces: Each agent's own space as text; empty for a batched env. Likewise for actions.
        masks: Where legal actions come from: "observation", "info", "env", a feed's "padding" or "none".
        episodes: How many random episodes ended. Lengths, returns and metrics are over those.
        steps_per_second: Of one env in this process, translation included.
        repeats: Whether a seed and the same actions give the same episode.
    """

    env: str
    kind: str
    spec: TeamSpec
    team_reward: str
    observation_spaces: dict[str, str] = field(default_factory=dict)
    action_spaces: dict[str, str] = field(default_factory=dict)
    masks: str = "none"
    episodes: int = 0
    length_mean: float | None = None
    length_max: int | None = None
    return_mean: float | None = None
    return_std: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    steps_per_second: float | None = None
    repeats: bool | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no problem is an error."""
        return all(problem.severity != "error" for problem in self.problems)

    def warn(self, what: str, remedy: str) -> None:
        """Add a problem that does not stop a training run."""
        self.problems.append(Problem("warning", what, remedy))

    def to_json(self) -> dict[str, Any]:
        """The report as plain data, for `check-env --json`."""
        return {
            **{f.name: getattr(self, f.name) for f in fields(self)},
            "agents": list(self.spec.agents),
            "state_source": self.spec.state_source,
            "spec": {key: value for key, value in self.spec.to_json().items() if key != "native"},
            "problems": [problem._asdict() for problem in self.problems],
            "ok": self.ok,
        }


@dataclass
class _Episode:
    """A random episode. Its first actions, and checksums of what they led to, are kept for a replay."""

    seed: int
    checksums: list[int]
    actions: list[Arrays] = field(default_factory=list)
    length: int = 0
    total: float = 0.0
    ended: bool = False
    metrics: dict[str, float] = field(default_factory=dict)


class _Observer(BatchedEnv):
    """Passes a batch through, and counts what its rewards, masks and images were like."""

    def __init__(self, inner: BatchedEnv) -> None:
        super().__init__(inner.num_envs)
        self.inner, self.spec = inner, inner.spec
        self.rewarded_steps = self.copied_steps = self.masked_steps = 0
        self.blank_images = {f"obs_image{i}": image for i, image in enumerate(self.spec.obs_images)}

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        return self.inner.reset(rows, seeds)

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        step = self.inner.step(rows, actions)
        rewards = step.rewards[0] if step.paid is None else step.rewards[0][step.paid[0]]
        if rewards.any():
            self.rewarded_steps += 1
            self.copied_steps += len(rewards) > 1 and bool((rewards == rewards[0]).all())
        self.masked_steps += not step.observation.get("legal", np.True_).all()
        self.blank_images = {k: v for k, v in self.blank_images.items() if not step.observation[k].any()}
        return step


def check_env(config: EnvConfig, *, episodes: int = 50, seconds: float = 5.0) -> Report:
    """Play up to `episodes` random episodes for up to `seconds`, then replay some for as long again.

    An env that cannot be built raises `InputError` or `EnvError`. All else goes into `problems`.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", SidesWarning)
        builder = Builder(config)
        batch = stack.enter_context(contextlib.closing(builder.build(1)))
        inspector = None
        if isinstance(batch, SerialEnvs):
            inspector = Inspector(batch.adapters[0])
            batch = SerialEnvs([inspector], batch.spec, config.max_episode_steps)
        observer = _Observer(batch)
        env = TeamEnv(observer, config)
        report = Report(config.name, "batched", env.spec, config.team_reward)
        played: list[_Episode] = []
        try:
            _play(env, played, episodes, time.monotonic() + seconds)
            _check_ending(report, played[-1])
            _check_rewards(report, observer)
            _check_images(report, observer)
            with TeamEnv(builder.build(1), config) as fresh:
                smac = inspector is not None and inspector.inner.form == "smac"
                _check_seeding(report, fresh, played, time.monotonic() + seconds, smac)
        except EnvError as error:
            remedy = "Correct the env: this would stop a training run."
            if "NaN" in str(error) or "infinite" in str(error):
                remedy = "Look for a division by zero or an overflow in the env, and return finite values."
            report.problems.append(Problem("error", str(error), remedy))
    _summarise(report, [episode for episode in played if episode.ended])
    if inspector:
        _describe_spaces(report, inspector)
    elif observer.masked_steps:
        report.masks = "env"
    if report.masks == "none" and feed_of(env.spec):
        report.masks = "padding"
    for warning in caught:
        if warning.category is SidesWarning:
            report.warn(*str(warning.message).split("\n"))
    return report


def _play(env: TeamEnv, played: list[_Episode], count: int, deadline: float) -> None:
    rng = np.random.default_rng(0)
    longest = max(_ENDLESS_STEPS, (env.spec.max_episode_steps or 0) + 1)
    for seed in range(count):
        observation = env.reset(_ROW, np.array([seed]))
        episode = _Episode(seed, [_checksum(observation)])
        played.append(episode)
        while not episode.ended:
            actions = random_actions(env.spec, observation, rng)
            step = env.step(_ROW, actions)
            observation = step.observation
            episode.length += 1
            episode.total += float(step.reward[0])
            episode.ended = bool(step.terminated[0] or step.truncated[0])
            episode.metrics = step.metrics.get(0, {})
            if episode.length <= _REPLAYED_STEPS:
                episode.actions.append(actions)
                episode.checksums.append(_checksum(observation, step.reward, step.terminated, step.truncated))
            if episode.length >= longest or time.monotonic() > deadline:
                return


def _checksum(observation: Arrays, *others: np.ndarray) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in (*observation.values(), *others)))


def _check_ending(report: Report, last: _Episode) -> None:
    limit = report.spec.max_episode_steps
    remedy = "Have the env set terminated or truncated, or set max_episode_steps."
    if last.ended:
        return
    what = f"An episode had not ended after {last.length} random steps."
    if last.length >= _ENDLESS_STEPS and (limit is None or last.length > limit):
        report.problems.append(Problem("error", f"{what} It seems that it never ends.", remedy))
    elif limit is None and last.seed == 0:
        report.warn(f"{what} It may be that it never ends.", remedy)


def _check_rewards(report: Report, observer: _Observer) -> None:
    if not observer.rewarded_steps:
        what = "Random play never earned a reward other than 0."
        remedy = "Unless rewards are meant to be sparse, check that step() gives them by the agents' names."
        report.warn(what, remedy)
    elif report.team_reward == "sum" and observer.copied_steps == observer.rewarded_steps:
        n = report.spec.n_agents
        what = f"The reward is copied to all agents and then summed, which multiplies it by {n}."
        report.warn(what, "Set team_reward to mean to get the env's own units.")


def _check_seeding(report: Report, env: TeamEnv, played: list[_Episode], deadline: float, smac: bool) -> None:
    """Replay the first episode on a fresh env, then later ones in another order. Times the steps."""
    steps, spent = 0, 0.0
    report.repeats = True
    for turn, episode in enumerate([played[0], *reversed(played[:_REPLAYED_EPISODES])]):
        seen = [_checksum(env.reset(_ROW, np.array([episode.seed])))]
        for actions in episode.actions:
            if seen[-1] != episode.checksums[len(seen) - 1] or (steps and time.monotonic() > deadline):
                break
            start = time.perf_counter()
            step = env.step(_ROW, actions)
            steps, spent = steps + 1, spent + time.perf_counter() - start
            report.steps_per_second = steps / spent
            seen.append(_checksum(step.observation, step.reward, step.terminated, step.truncated))
        if seen != episode.checksums[: len(seen)]:
            what = f"Seeding does not repeat: one seed and the same actions differ at step {len(seen) - 1}."
            remedy = "Draw all random numbers from a generator that reset(seed) seeds, not from a global one."
            if turn:
                what += " An episode depends on the ones before it."
                remedy = "Have reset() set everything that step() changes, and seed the env's generator."
            report.problems.append(Problem("warning" if smac else "error", what, remedy))
            report.repeats = False
        if not report.repeats or time.monotonic() > deadline:
            return


def _summarise(report: Report, ended: list[_Episode]) -> None:
    report.episodes = len(ended)
    if ended:
        lengths, totals = [e.length for e in ended], [e.total for e in ended]
        report.length_mean, report.length_max = float(np.mean(lengths)), max(lengths)
        report.return_mean, report.return_std = float(np.mean(totals)), float(np.std(totals))
        for name in sorted({name for episode in ended for name in episode.metrics}):
            report.metrics[name] = float(np.mean([e.metrics[name] for e in ended if name in e.metrics]))


def _describe_spaces(report: Report, inspector: Inspector) -> None:
    adapter = inspector.inner
    report.kind = adapter.kind
    for agent, space in adapter.observation_spaces.items():
        if str(agent) in report.spec.agents:
            report.observation_spaces[str(agent)] = _space_text(space)
            report.action_spaces[str(agent)] = _space_text(adapter.action_spaces[agent])
    report.masks = "env" if adapter.form == "smac" else " and ".join(sorted(inspector.mask_sources)) or "none"
    for (owner, name), finding in list(inspector.outside.items())[:3]:
        what = f"Field '{name}' of {owner} is outside its space: {finding}."
        report.problems.append(Problem("error", what, "Clip the value, or widen the space's bounds."))


def _check_images(report: Report, observer: _Observer) -> None:
    for image in observer.blank_images.values():
        remedy = "Check that the env draws it. Some envs draw only with env_args.render_mode=rgb_array."
        report.warn(f"The image '{image.name}' was always black.", remedy)
    for image in report.spec.obs_images:
        if math.prod(image.shape[:2]) > _LARGE_IMAGE_PIXELS:
            size = " x ".join(map(str, image.shape))
            what = f"The image '{image.name}' is {size}, which makes replay large and training slow."
            report.warn(what, "Set resize to [84, 84], and perhaps greyscale.")


def _space_text(space: Any) -> str:
    """A space on one line, without a Box's arrays of bounds."""
    children = getattr(space, "spaces", None)
    if isinstance(children, dict):
        return f"Dict({', '.join(f'{key}: {_space_text(child)}' for key, child in children.items())})"
    if children is not None:
        return f"{type(space).__name__}({', '.join(map(_space_text, children))})"
    if hasattr(space, "low") and space.low.size:
        return f"Box({space.low.min():g}, {space.high.max():g}, {space.shape}, {space.dtype})"
    return " ".join(str(space).split())
