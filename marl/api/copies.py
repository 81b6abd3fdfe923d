"""Write a built-in algorithm, network, mixer or actor out as a file to edit, or write the examples."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from marl.algorithms import ALGORITHMS
from marl.config.sources import shipped_path
from marl.copying.method import method_file
from marl.copying.source import definition_file, text_of
from marl.errors import InputError
from marl.files import atomic, new_path, write_error
from marl.parts import MIXERS, NETWORKS
from marl_envs.errors import nearest

# The module and the class of each built-in actor, and an algorithm that acts by it.
ACTORS = {
    "epsilon_greedy": ("scored", "EpsilonGreedy", "qmix"),
    "sampling": ("scored", "Sampling", "mappo"),
    "decoding": ("scored", "Decoding", "mat"),
    "noisy": ("scored", "Noisy", "maddpg"),
    "stochastic": ("scored", "Stochastic", "masac"),
    "tree_search": ("tree_search", "TreeSearch", "muzero"),
}


@dataclass(frozen=True)
class Copy:
    """A file that `copy` wrote. The config key `key`, set to `name`, trains its class with `algo`."""

    path: Path
    key: str
    name: str
    algo: str = "qmix"

    def __fspath__(self) -> str:
        return str(self.path)


def copy(name: str, out: str | Path, *, mixer: bool = False) -> Copy:
    """Write a built-in algorithm, network, mixer or actor as a new file that imports only public modules.

    Args:
        mixer: Copy the mixer of this name. Without it, `qmix` and its like are the algorithms.
    """
    built_in = name.strip().lower()
    known = list(MIXERS.built_in) if mixer else [*ALGORITHMS, *NETWORKS.built_in, *ACTORS]
    if built_in not in known:
        what = "mixer" if mixer else "algorithm, network or actor"
        raise InputError(
            f"There is no built-in {what} '{name}'.{nearest(built_in, known)} Use one of: {', '.join(known)}."
        )
    if Path(out).suffix != ".py":
        raise InputError(f"--out {out}: the name must end in .py, as mine.py does.")
    path = new_path(out, "--out")

    algo = "qmix"
    if built_in in ALGORITHMS and not mixer:
        key = "algo"
        text, class_name = method_file(built_in, path.stem)
        algo = str(path)
    elif built_in in ACTORS:
        key = "actor"
        module, class_name, algo = ACTORS[built_in]
        text = definition_file(f"marl.agents.{module}", class_name)
    else:
        kind = MIXERS if mixer else NETWORKS
        key = kind.key
        module, _, class_name = kind.built_in[built_in][0].partition(":")
        text = text_of(module)
    with atomic(path, new=True) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return Copy(path, key, f"{path}:{class_name}", algo)


def copy_examples(out: str | Path) -> Path:
    """Write the examples and the benchmark's curves into a new folder, laid out as in a clone."""
    folder = new_path(out, "--out", folder=True)
    curves = "benchmarks/curves.json"
    try:
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(shipped_path("examples"), folder / "examples", ignore=caches)
        (folder / curves).parent.mkdir()
        shutil.copyfile(shipped_path(curves), folder / curves)
    except OSError as error:
        raise write_error(folder, error) from error
    return folder
