"""What is known about envs by name: descriptions, the extras that they need, and which have sides."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

KNOWN = {
    "mpe/simple_spread": "Three agents cover three landmarks without colliding.",
    "mpe/simple_speaker_listener": "A speaker tells a listener which landmark to reach.",
    "mpe/simple_reference": "Two agents each know the other's goal, and can talk.",
    "mpe/simple_formation": "Four agents form a circle around a landmark.",
    "mpe/simple_line": "Four agents line up between two landmarks.",
    "mpe/collect_treasure": "Collectors carry treasure to moving deposits.",
    "mpe/simple_tag": "Predators chase prey. Pick a side with team.",
    "sisl/pursuit": "Eight pursuers surround evaders on a grid. Extra: sisl.",
    "sisl/multiwalker": "Three walkers carry a package; continuous actions. Extra: sisl.",
    "butterfly/cooperative_pong": "Two paddles keep a ball in play, from pixels. Extra: butterfly.",
    "butterfly/knights_archers_zombies": "Four defenders, who can die, hold off zombies. Extra: butterfly.",
    "butterfly/pistonball": "Twenty pistons roll a ball, from pixels. Extra: butterfly.",
    "classic/hanabi": "The turn-based cooperative card game. Extra: classic.",
    "lbforaging:Foraging-8x8-2p-2f-coop-v3": "Level-Based Foraging, one of many sizes. Extra: lbf.",
    "rware:rware-tiny-2ag-v2": "The multi-robot warehouse, one of many sizes. Extra: rware.",
    "jaxmarl:smax": "JaxMARL's battles against a scripted enemy, on 14 maps. Extra: jaxmarl.",
    "jaxmarl:overcooked": "Two cooks make and serve soup. Extra: jaxmarl.",
    "jaxmarl:overcooked_v2": "The same with recipes, more kitchens and a partial view. Extra: jaxmarl.",
    "jaxmarl:hanabi": "Hanabi for two to five players, batched. Extra: jaxmarl.",
    "jaxmarl:switch_riddle": "Prisoners signal to each other with a light switch. Extra: jaxmarl.",
    "jaxmarl:MPE_simple_spread_v3": "JaxMARL's spread. Its other ids work likewise. Extra: jaxmarl.",
    "mamujoco/HalfCheetah-2x3": "Two agents drive a robot's joints, one of many robots. Extra: mamujoco.",
    "CartPole-v1": "One agent balances a pole. Any Gymnasium id works.",
    "gym:CartPole-v1": "The same through legacy Gym. Extra: gym.",
    "MinAtar/Breakout-v1": "Miniature Atari on a 10 x 10 grid, one of five games. Extra: minatar.",
    "ALE/Pong-v5": "Atari with the standard preprocessing, one of about a hundred games. Extra: atari.",
}


class Family(NamedTuple):
    """A family of env ids that match `pattern`.

    They exist once `module` is imported, which `extra` or `package` installs.
    """

    pattern: str
    module: str
    extra: str | None
    package: str

    @property
    def remedy(self) -> str:
        """The sentence that says how to install the family's package."""
        if self.extra is None:
            return f"Install {self.package}."
        return (
            f'Install it with: pip install "{self.package}"\n'
            f'or, in a clone of marl-run: pip install ".[{self.extra}]"'
        )


LEGACY_GYM = Family("gym:", "gym", "gym", "gym==0.26.2")
_FAMILIES = (
    LEGACY_GYM,
    Family("lbforaging:|Foraging", "lbforaging", "lbf", "lbforaging"),
    Family("rware[:-]", "rware", "rware", "rware"),
    Family("jaxmarl:", "marl_envs.adapters.jaxmarl", "jaxmarl", "jaxmarl"),
    Family("mamujoco/", "gymnasium_robotics", "mamujoco", "gymnasium-robotics"),
    Family("ale_py:|ALE/|.*NoFrameskip", "ale_py", "atari", "ale-py"),
    Family("minatar[:/]", "minatar.gym", "minatar", "minatar"),
    Family("smaclite[:/]", "smaclite", None, "SMAClite from its repository, uoe-agents/smaclite on GitHub"),
    Family("mpe/", "mpe2", None, "the package mpe2"),
    Family("sisl/", "pettingzoo", "sisl", "pettingzoo[sisl]"),
    Family("butterfly/", "pettingzoo", "butterfly", "pettingzoo[butterfly]"),
    Family("classic/", "pettingzoo", "classic", "pettingzoo[classic]"),
    Family("atari/", "pettingzoo", None, 'its dependencies with: pip install "pettingzoo[atari]"'),
)
_COMPETITIVE = (
    r"(mpe/|jaxmarl:MPE_)simple_(tag|adversary|crypto|push|world_comm)|classic/(?!hanabi)"
    r"|atari/(?!.*cooperative)|jaxmarl:(SMAX|storm|coin_game)"
)


def family_of(name: str) -> Family | None:
    """Find the family of the env `name`, or return None if it is not a known one."""
    return next((family for family in _FAMILIES if re.match(family.pattern, name, re.IGNORECASE)), None)


def is_competitive(name: str) -> bool:
    """Tell whether the env `name` is known to have agents that play against each other."""
    return re.match(_COMPETITIVE, name) is not None


def id_of(core: Any) -> str:
    """Derive the id of a PettingZoo or MPE env from its unwrapped `core`. Return "" for any other env."""
    package, _, submodule = type(core).__module__.partition(".")
    family = submodule.partition(".")[0]
    if package not in ("mpe2", "pettingzoo"):
        return ""
    return f"{'mpe' if package == 'mpe2' else family}/{core.metadata.get('name', '')}"


def built_in() -> dict[str, Callable[..., Any]]:
    """Map each name `games/NAME` and `fast/NAME` to its factory."""
    from marl_envs.fast import TWINS
    from marl_envs.games import GAMES

    games: dict[str, Callable[..., Any]] = {f"games/{name}": factory for name, factory in GAMES.items()}
    return games | {f"fast/{name}": factory for name, factory in TWINS.items()}


def list_envs() -> list[tuple[str, str]]:
    """List the names and descriptions of the built-in envs, and of well-known ones from other packages."""
    own = [(name, (factory.__doc__ or "").strip().partition("\n")[0]) for name, factory in built_in().items()]
    return own + list(KNOWN.items())
