"""Import a Minari dataset, which holds one agent's episodes in its env's own spaces."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl.api.datasets import write_episodes
from marl.api.importing.spaces import spec_of_env
from marl.api.importing.spans import Found
from marl.config.keys import TaskSettings
from marl.data.foreign import minari_folder
from marl.errors import InputError, one_line
from marl.extras import require
from marl_envs.codec.native import spec_from_spaces
from marl_envs.spec import MASK_KEYS


def import_minari(source: Path, out: Path, task: TaskSettings) -> Found:
    """Write the dataset in a folder, or the downloaded one of that id, and say what it holds."""
    missing = f"There is no file or folder {source}"
    require(
        "minari", "Importing a Minari dataset" if source.exists() else f"{missing}. A Minari id", "minari"
    )
    import minari
    from minari.storage import get_dataset_path

    folder = minari_folder(source) or minari_folder(get_dataset_path(str(source)))
    if folder is None:
        raise InputError(f"{missing}, nor a Minari dataset of that id. `minari download ID` fetches one.")
    try:
        if (
            not {"observation_space", "action_space"}
            <= json.loads((folder / "metadata.json").read_bytes()).keys()
        ):
            # Minari would find them by running whatever code the file names as its env.
            raise ValueError("its metadata.json states no spaces")
        data = minari.MinariDataset(folder)
        episodes = [_episode(episode, [*MASK_KEYS, *task.record_info]) for episode in data.iterate_episodes()]
    except (OSError, ValueError, LookupError, AssertionError, ImportError) as error:
        raise InputError(f"Minari cannot read {source}: {one_line(error)}") from None
    if task.env:
        spec = spec_of_env(task)
    else:
        spec = spec_from_spaces(
            {"agent_0": data.observation_space},
            {"agent_0": data.action_space},
            form="single",
            max_episode_steps=data.env_spec and data.env_spec.max_episode_steps,
        )
    write_episodes(out, episodes, spec, [], task)
    found = [("observation", str(data.observation_space)), ("action", str(data.action_space))]
    found = [(topic, " ".join(text.split())[:200]) for topic, text in found]
    return [("env", data.env_spec.id if data.env_spec else "not stated"), *found]


def _episode(episode: Any, info_names: list[str]) -> dict[str, Any]:
    """Convert an episode to what `marl.write_dataset` takes."""
    steps = len(episode.rewards)
    infos = {name: values for name, values in (episode.infos or {}).items() if name in info_names}
    converted = {
        "observations": [_at(episode.observations, t) for t in range(steps + 1)],
        "actions": [_at(episode.actions, t) for t in range(steps)],
        "rewards": episode.rewards,
        "terminated": bool(episode.terminations[-1]),
    }
    return converted | ({"infos": [_at(infos, t) for t in range(steps + 1)]} if infos else {})


def _at(values: Any, step: int) -> Any:
    """Take one step of a nested value, whose leaves each hold all the steps."""
    if isinstance(values, Mapping):
        return {key: _at(inner, step) for key, inner in values.items()}
    return tuple(_at(inner, step) for inner in values) if isinstance(values, tuple) else values[step]
