"""Tell a run's `config.yaml` that was cut short, whose missing keys would silently take their defaults."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from marl.errors import InputError

# The first release did not record the last key of its files, which depends on the algorithm.
_FIRST_RELEASE = {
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


def last_key(values: dict[str, Any]) -> str:
    """The dotted key on the last line of a file with these settings. A user's arguments count as one."""
    key, value = list(values.items())[-1]
    is_section = isinstance(value, dict) and value and not key.endswith("_args")
    return f"{key}.{last_key(value)}" if is_section else key


def check_whole(path: Path, values: dict[str, Any], last: str | None) -> None:
    """Refuse the `values` of the file `path` unless they reach the key `last`, which its run recorded."""
    last = last or next((key for key, algos in _FIRST_RELEASE.items() if values.get("algo") in algos), "algo")
    section: Any = values
    for name in last.split("."):
        if not isinstance(section, dict) or name not in section:
            raise InputError(
                f"{path} is damaged: it is cut short, and lacks its last key, {last}. Restore it from a copy."
            )
        section = section[name]
