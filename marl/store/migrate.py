"""Bring what an earlier release stored up to today's format. Nothing else knows that there were others.

The `format_version` of `run.json` also covers the run's config, metrics and code. Each function here
upgrades by one version, in memory, so reading a run never changes it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.objects import PART_KEYS
from marl.config.yaml_file import read_mapping
from marl.errors import InputError
from marl_envs.adapters.sides import have_opposing_names
from marl_envs.codec.native import stem
from marl_envs.loading.catalogue import is_competitive
from marl_envs.loading.imports import own_files
from marl_envs.spec import Arrays

FORMAT_VERSION = 2

Record = dict[str, Any]


def upgraded_record(record: Record, run: Path | None = None) -> Record:
    """Upgrade the contents of a `run.json` to today's format. `run` is its folder.

    `created_in_format` keeps the version that the run began in, since its first files stay in that format.
    """
    version = int(record["format_version"])
    record = {"created_in_format": version} | record
    for old in range(version, FORMAT_VERSION):
        record = _RECORD_UPGRADES[old](record, run)
    return record | {"format_version": FORMAT_VERSION}


def _record_from_1(record: Record, run: Path | None) -> Record:
    """Upgrade a record from format 1.

    That format always delivered its last checkpoint, and recorded neither given keys nor code's origins.
    """
    about_the_policy = ("The final policy is", "The run ended before its first update")
    warnings = [text for text in record.get("warnings", []) if str(text).startswith(about_the_policy)]
    never_filled_in = [
        *("env", "env_args", "eval_env", "eval_env_args", "env_schedule", "team", "opponents", "dataset"),
        *("seed", "label", "metric", "init_from", "max_episode_steps", "mixer", "learner"),
        *(f"{key}_args" for key in PART_KEYS if key not in ("network", "encoder")),
    ]
    if run and "last_config_key" not in record:
        record = record | {"last_config_key": _last_key_in_1(run)}
    return record | {
        "final": {"step": None, "warnings": warnings},
        "given_keys": never_filled_in,
        "code_origins": _origins_in_1(record.get("code", {}), run) if run else {},
    }


# Where a record does not name the last key of its config.yaml, that key follows from the algorithm.
_LAST_KEYS_IN_1 = {
    "epsilon_spread": ("iql", "dqn", "async_dqn"),
    "mixer_args": ("vdn", "qmix", "qplex", "qatten"),
    "critic_size": ("wqmix", "qtran"),
    "td_lambda": ("pqn",),
    "normalise_advantages": ("ppo", "ippo", "mappo"),
    "lag": ("a2c", "maa2c"),
    "c_clip": ("impala",),
    "n_step": ("a3c",),
    "last_activation": ("rec_dqn",),
    "off_policy.sampling": ("unreal",),
    "target.tau": ("muzero",),
}


def _last_key_in_1(run: Path) -> str:
    algo = None
    with suppress(InputError):  # whoever reads the config says what is wrong with it
        algo = read_mapping(run / "config.yaml").values.get("algo")
    return next((key for key, algos in _LAST_KEYS_IN_1.items() if algo in algos), "algo")


def _origins_in_1(code: dict[str, dict[str, str]], run: Path) -> dict[str, dict[str, str]]:
    """Work out where a format 1 run's copied files came from.

    Format 1 copied files from below one folder: the named file's, or the one that holds the module.
    """
    origins: dict[str, dict[str, str]] = {}
    for key, files in code.items():
        with suppress(InputError):  # whoever reads the config says what is wrong with it
            name = str(read_mapping(run / "config.yaml").values.get(key))
            source = Path(name.rpartition(":")[0])
            found = (
                {file: source.parent / file for file in files} if source.suffix == ".py" else own_files(name)
            )
            origins[key] = {file: str(found[file].absolute()) for file in files if file in found}
    return origins


_RECORD_UPGRADES: dict[int, Callable[[Record, Path | None], Record]] = {1: _record_from_1}


_WITH_CRITICS_IN_1 = ("ppo", "ippo", "mappo", "a2c", "maa2c", "impala", "a3c")


def upgraded_settings(values: Record, version: int | None, agents: Sequence[str] = ()) -> Record:
    """Upgrade stored settings to today's keys.

    Args:
        version: Their format, or None for a file that lies in no run's folder.
        agents: The agents that were trained, where that is known.
    """
    if version != 1 and "revision" not in values:  # only format 1 had this key, so it marks a copy too
        return values
    values = {key: value for key, value in values.items() if key != "revision"}
    if version == 1 and values.get("init_from") and values.get("algo") in _WITH_CRITICS_IN_1:
        values.setdefault("critic_head_start", 0)
    return _with_both_sides(values, agents)


def upgraded_export_settings(description: Record) -> Record:
    """Upgrade the settings in an export's description to today's keys."""
    settings: Record = description["settings"]
    if description["format_version"] >= 3:
        return settings
    return _with_both_sides(settings, description["env_spec"]["agents"])


def _with_both_sides(values: Record, agents: Sequence[str]) -> Record:
    """Name all agents in `team` where a competitive env was trained without it, which is now refused."""
    env = str(values.get("env") or values.get("eval_env"))
    has_sides = is_competitive(env) or (":" in env and have_opposing_names(agents))
    if agents and has_sides and values.get("team") is None:
        return values | {"team": sorted({stem(agent) for agent in agents})}
    return values


def has_other_defaults(record: Record) -> bool:
    """Tell whether a run began in a release whose defaults were not today's."""
    return bool(record["created_in_format"] < FORMAT_VERSION)


# Checkpoints, saved agents and files of weights

# Format 1 had hosts of their own for the default network, MAT, the recommender and each kind of critic.
_NAMES_IN_1 = {
    r"^agent/normaliser/": "agent/inputs/normalisers/0/",
    r"^(agent/towers/\d+)/mlp/": r"\1/network/mlp/",
    r"^(agent/towers/\d+)/cores/(\d+)/": r"\1/network/cores/\2/core/",
    r"^agent/(embed_obs|encoder|embed_action|decoder)/": r"agent/towers/0/network/\1/",
    r"^agent/last/": "agent/towers/0/head/",
    r"^critic/mlps/(\d+)/": r"critic/networks/\1/mlp/",
    r"^critic/network/": "critic/networks/0/",
    r"^critic/views/inputs/encoder/": "critic/encoder/",
    r"^critic/views/": "critic/",
}
_COPY = re.compile(r"eval/|target/|optimizer\w*/(?:momentum|square|mean)/|explore/|waiting/\d+/")
_NEVER_VARIED = 1e-12  # format 1's bound on a variance, whatever the units


def upgraded_state(state: Any, version: int) -> Any:
    """Upgrade a checkpoint's or a saved agent's nested state to today's format."""
    if version > 1 or not isinstance(state, dict):
        return state
    state = {key: upgraded_state(value, version) for key, value in state.items()}
    if "variables" in state:
        state["variables"] = _variables_from_1(state["variables"])
    if "open" in state and "filled" in state:  # a recorder
        state["open"]["start_step"] = np.zeros(len(state["filled"]), np.int32)
    if "rewarded" in state:  # UNREAL's replay
        state["rewards"] = state.pop("rewarded").astype(np.float32)
    if "metrics_position" in state:  # a checkpoint, which also held the size of TensorBoard's file
        state = {"env_failures": 0, "ending": False, "cpu_seconds": 0.0} | state
        state["metrics_position"] = state["metrics_position"][0]
    if "observation" in state and "seeds" in state:  # a collector
        state = {"starts": np.zeros(len(state["seeds"]), np.int64), "whole": True} | state
        state.setdefault("own_returns", None)
    if "highest" in state and "values" in state:  # priorities
        state = {"capacity": 1 << (len(state["values"]) * 3 // 2).bit_length(), "start": 0} | state
    if "config" in state and "loop" in state:  # a saved agent
        everyone = np.ones((len(state["recorder"]["filled"]), len(state["spec"]["agents"])), bool)
        state = {"alive": everyone, "waiting": ~everyone, "flagged": ~everyone, "others": []} | state
        state["config"] = upgraded_settings(state["config"], version)
    return state


def upgraded_weights(weights: Arrays, version: int) -> Arrays:
    """Rename one network copy's weights to today's names, and add the variables that they lack."""
    # A bare `np.savez` of `get_weights()` states no version, whichever release wrote it.
    is_current = version > 1 or any("/inputs/reward_moments/" in name for name in weights)
    return weights if is_current else _with_statistics(_renamed(weights))


def _variables_from_1(variables: Arrays) -> Arrays:
    copies: dict[str, Arrays] = {}
    for name, array in variables.items():
        prefix = match[0] if (match := _COPY.match(name)) else ""
        copies.setdefault(prefix, {})[name.removeprefix(prefix)] = array

    upgraded = _rewards_from_1(copies.pop("", {}))
    for prefix, weights in copies.items():
        root = "agent/" if prefix.startswith(("explore", "waiting")) else ""  # these hold that network alone
        weights = _renamed({root + name: array for name, array in weights.items()})
        if not prefix.startswith("optimizer"):
            weights = _with_statistics(weights)
        upgraded |= {prefix + name.removeprefix(root): array for name, array in weights.items()}
    return upgraded


def _renamed(weights: Arrays) -> Arrays:
    is_recommender = any(name.startswith("agent/towers/0/clicked/") for name in weights)
    renamed = {}
    for old, array in weights.items():
        owner, _, rest = old.partition("/")
        name = f"agent/{rest}" if owner == "critic_agent" else old  # Weighted QMIX's second agents' network
        if is_recommender:
            name = name.replace("agent/towers/0/", "agent/towers/0/network/")
        for pattern, replacement in _NAMES_IN_1.items():
            name = re.sub(pattern, replacement, name)
        renamed[f"{owner}/{name.partition('/')[2]}"] = array

    # A user's networks shared one encoder. Each group now has its own.
    for name in [name for name in renamed if "agent/inputs/encoder/" in name]:
        array = renamed.pop(name)
        owner = name.partition("/")[0]
        for group in {other.split("/")[2] for other in renamed if other.startswith(f"{owner}/towers/")}:
            renamed[name.replace("inputs/", f"towers/{group}/")] = array
    return renamed


def _with_statistics(weights: Arrays) -> Arrays:
    """Add the variables that format 1 lacked, with values that change no output."""
    weights = dict(weights)
    hosts = {name.partition("/")[0] for name in weights if re.match(r"\w*agent/towers/", name)}
    for host in hosts:
        weights.setdefault(f"{host}/progress", np.zeros((), np.float32))
        # The last reward went in as it was, and so large a count keeps that so.
        moments = {"count": 1e18, "mean": 0.0, "variance": 1.0}
        weights |= {f"{host}/inputs/reward_moments/{key}": np.array(x) for key, x in moments.items()}

    for name in [name for name in weights if re.search(r"normalisers?/.*variance$", name)]:
        mean_name = name.removesuffix("variance") + "mean"
        is_constant = weights[name] <= _NEVER_VARIED  # such a column was divided by 1
        if name.endswith("/moments/variance"):  # of entities, where it was not centred either
            is_flag = np.isin(np.abs(weights[mean_name]), (0, 1))
            weights[mean_name] = np.where(is_constant & ~is_flag, 0.0, weights[mean_name])
            weights[name] = np.where(is_constant, 1.0 - is_flag, weights[name])
        elif "state/" not in name:
            weights[name] = np.where(is_constant, 1.0, weights[name])
    return weights


def _rewards_from_1(variables: Arrays) -> Arrays:
    """Upgrade the reward statistics from format 1.

    That format kept the moments of the sum of reward and termination, and took episodes' lengths to vary.
    """
    if "rewards/moments/mean" not in variables:
        return variables
    reward, ended, _ = variables["rewards/moments/mean"]
    of_reward, of_end, of_sum = variables["rewards/moments/variance"]
    product = (of_sum - of_reward - of_end) / 2 + reward * ended
    lengths = dict.fromkeys(("rewards/shortest", "rewards/longest"), np.zeros((), np.float32))
    return variables | lengths | {"rewards/moments/mean": np.array([reward, ended, product])}
