"""Credit assignment: each agent's value over one episode, and its weight in the team's value."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents import EpsilonGreedy
from marl.agents.agent import TeamAgent
from marl.algorithms import ALGORITHMS, Q_LEARNING, method_of
from marl.config.common import Config
from marl.config.metric import number_text
from marl.errors import InputError
from marl.evaluation.episodes import episode_limit, play_episodes
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.evaluation.scoring import episode_seeds, opened
from marl.evaluation.stored import acting_config
from marl.files import as_text, atomic
from marl.parts import MIXERS
from marl.runners.recorder import Recorder
from marl.runners.system import build_network
from marl.runtime import onednn_allowed
from marl.store.code import NETWORK_KEYS, copied_code, run_code
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.compare import check_alike
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv

_MOST_STEPS = 1000
_MOST_NAMED = 10  # as many as there are colours


@dataclass(frozen=True)
class Credit:
    """One greedy episode. Values are in the units that the learner saw, and NaN while an agent is dead."""

    agents: tuple[str, ...]
    rewards: np.ndarray  # [T]
    values: np.ndarray  # [T, N]
    team_value: np.ndarray | None  # [T], given a mixer
    weights: np.ndarray | None  # [T, N]: ∂Q_tot/∂Q_i, given a mixer


def plot_credit(
    run: str | Path,
    path: str | Path,
    *,
    seed: int = 0,
    checkpoint: Checkpoint = FINAL,
    settings: dict[str, Any] | None = None,
) -> Credit:
    """Draw up to 1,000 steps of the first episode that `eval` plays with this seed, or write them as CSV."""
    path = Path(path)
    if path.suffix.lower() not in (".png", ".pdf", ".svg", ".csv"):
        raise InputError(f"--credit {path}: the name must end in .png, .pdf, .svg or .csv.")
    if path.is_dir():
        raise InputError(f"--credit {path} is a folder. Name a file.")
    run, checkpoint = located(run, checkpoint)
    if not (run / "checkpoints").is_dir():
        raise InputError(
            f"--credit needs a run folder with a checkpoint, and {run} is none. Give the run's folder."
        )
    folder = RunFolder.existing(run)
    config = folder.config()
    spec = folder.spec()
    if not _learns_q_values(run, config):
        raise InputError(
            f"--credit plots each agent's Q-values, and cannot for {config.algo}. "
            f"Use a run of {', '.join(Q_LEARNING)}, or of a copy of one."
        )
    with opened(run, 1, seed, checkpoint, settings=settings) as (env, agent):
        check_alike(spec, env.spec, "The env", with_state=bool(config.mixer))
        episode = _record(env, agent, episode_seeds(seed, 1))
    with run_code(run, config, (*NETWORK_KEYS, "mixer")):
        config = acting_config(folder)
        if config.mixer:
            MIXERS.check_name(config.mixer)
        credit = _assess(config, spec, episode, *folder.weights(checkpoint))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"--credit {path}: cannot make its folder: {error.strerror}. Choose another."
        ) from None
    if path.suffix.lower() == ".csv":
        _write_csv(credit, path)
    else:
        _draw(credit, config, path)
    return credit


def _learns_q_values(run: Path, config: Config) -> bool:
    if config.algo in ALGORITHMS:
        return config.algo in Q_LEARNING
    with onednn_allowed(config.onednn), copied_code(RunFolder(run), config, ["algo"]):
        return issubclass(method_of(config).actor, EpsilonGreedy)


def _record(env: TeamEnv, agent: TeamAgent, seeds: np.ndarray) -> Arrays:
    """Play one episode, and record it as a batch of one sequence."""
    recorder = Recorder(1, min(episode_limit(env), _MOST_STEPS))
    for envs, observation, actions, result in islice(play_episodes(env, agent, seeds), _MOST_STEPS + 1):
        if result:
            outcome = {
                "reward": result.reward,
                "terminated": result.terminated,
                "truncated": result.truncated,
            }
            recorder.add(envs, actions | outcome, observation, agent.carried)
        else:
            recorder.begin(envs, observation, agent.carried)
    return recorder.take() or {}


def _assess(config: Config, spec: TeamSpec, episode: Arrays, saved: Arrays, source: Path) -> Credit:
    import tensorflow as tf

    from marl.learners import TeamValues, q_networks
    from marl.networks import weights
    from marl.ops import pick, without_final

    networks = q_networks(config, build_network(config, spec))
    steps = episode["mask"].shape[1]
    batch = dict(without_final({key: tf.constant(array) for key, array in episode.items()}))
    if "state" in networks:
        networks["state"].encode(batch)  # creates the weights of any image encoder
    own = {name: array for name, array in saved.items() if name.partition("/")[0] in networks}
    weights.load(weights.named_variables(networks), own, str(source))

    team = TeamValues(networks, batch, training=False)
    alive = episode["alive"][0, :steps]
    values = np.where(alive, pick(team.q, team.taken)[0], np.nan)
    if "mixer" not in networks:
        return Credit(spec.agents, episode["reward"][0], values, None, None)
    with tf.GradientTape() as tape:
        tape.watch(team.q)
        total = team.value(team.taken)
    slopes = pick(tape.gradient(total, team.q, unconnected_gradients="zero"), team.taken)[0]
    return Credit(
        spec.agents, episode["reward"][0], values, total.numpy()[0, :, 0], np.where(alive, slopes, np.nan)
    )


def _write_csv(credit: Credit, path: Path) -> None:
    """Write a line for each step and agent. A cell is empty if the agent is dead or there is no mixer."""
    missing = np.full(credit.values.shape, np.nan)
    columns = {
        "q": credit.values,
        "weight": missing if credit.weights is None else credit.weights,
        "q_tot": missing if credit.team_value is None else credit.team_value[:, None],
        "reward": credit.rewards[:, None],
    }
    table = np.stack(np.broadcast_arrays(*columns.values()), axis=-1)
    with atomic(path, new=True) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["step", "agent", *columns])
        for step, agent in np.ndindex(credit.values.shape):
            numbers = ["" if np.isnan(x) else f"{x:.7g}" for x in table[step, agent]]
            writer.writerow([step, as_text(credit.agents[agent]), *numbers])


def _draw(credit: Credit, config: Config, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    panels = {
        "agent's value $Q_i$": credit.values,
        r"weight $\partial Q_{tot} / \partial Q_i$": credit.weights,
        "team's value $Q_{tot}$": credit.team_value,
        "team reward": credit.rewards,
    }
    shown = {label: series for label, series in panels.items() if series is not None}
    figure = Figure(figsize=(7, 0.8 + 1.7 * len(shown)), dpi=150, layout="constrained")
    marker = "o" if len(credit.rewards) <= 60 else ""
    for axes, (label, series) in zip(figure.subplots(len(shown), sharex=True), shown.items(), strict=True):
        axes.plot(
            series, marker=marker, markersize=3, linewidth=1.3, color=None if series.ndim == 2 else "#333333"
        )
        if series is credit.weights:
            axes.axhline(0, color="#999999", linewidth=0.8)
        axes.set_ylabel(label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.align_ylabels()
    if len(credit.agents) <= _MOST_NAMED:
        lines = figure.axes[0].lines
        legend = figure.legend(lines, [""] * len(lines), loc="outside lower center", ncols=5, frameon=False)
        for text, agent in zip(legend.texts, credit.agents, strict=True):
            text.set(text=agent, parse_math=False)
    units = "; values in standardised rewards" * config.reward.standardise
    figure.suptitle(
        f"{config.algo}: one greedy episode, return {number_text(credit.rewards.sum())}{units}", fontsize=11
    )
    with atomic(path, new=True) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower())
