"""The sides of a run with `teams`: their settings, their teams' specs, and their scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from marl.algorithms import check_fit
from marl.config.common import Config
from marl.config.pools import side_keys
from marl.errors import InputError
from marl.evaluation.scoring import episode_seeds, play
from marl.evaluation.tasks import env_config
from marl.evaluation.trained import Trained
from marl.store.folder import RunFolder
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.check.habits import with_habits
from marl_envs.compare import check_alike
from marl_envs.team import TeamEnv, open_env

if TYPE_CHECKING:
    from marl.runners.learning import Learning


class Side(NamedTuple):
    """The settings and the team of one learner."""

    config: Config
    spec: TeamSpec


def sides_of(config: Config, spec: TeamSpec, folder: RunFolder) -> list[Side]:
    """List a run's learners: that of its `spec`, and any further `teams`. A new run records their specs."""
    sides = [Side(config, spec)]
    is_new = "teams" not in folder.record()
    for i, team in list(enumerate(config.sides))[1:]:
        own = config.replaced(team=team, seed=int(stream(config.seed, "teams", i).integers(2**32)))
        with open_env(env_config(own), 1) as env:
            found = env.spec
            agents = env.others.seating.whole.agents
        if is_new:
            sides.append(Side(own, _checked(own, found)))
        else:
            sides.append(Side(own, folder.of_side(i).spec()))
            check_alike(sides[-1].spec, found, config.env or "", with_state=True)
    if config.teams and is_new:
        for agent in agents:
            if (count := sum(agent in side.spec.agents for side in sides)) != 1:
                raise InputError(f"teams: '{agent}' is on {count} sides. Put each agent on exactly one.")
        folder.note(teams=[{"env_spec": side.spec.to_json()} for side in sides[1:]])
    return sides


def _checked(config: Config, spec: TeamSpec) -> TeamSpec:
    try:
        check_fit(config, spec)
        config.check(spec)
    except InputError as error:
        raise InputError(
            f"teams: all sides have the same settings, and for {', '.join(spec.agents)}: {error}"
        ) from None
    return with_habits(spec, env_config(config), config.workers)


class OtherSides:
    """What the training loop does for the sides after the first, each with its learner and evaluation env."""

    def __init__(self, config: Config, sides: Sequence[tuple[Learning, Trained, TeamEnv]]) -> None:
        self._first, *self._keys = side_keys(config.teams).values()
        self._sides = sides
        self._seeds = episode_seeds(config.seed, config.eval_episodes or 1)

    def scores(self, first: dict[str, float], each_step: Callable[[], None]) -> dict[str, float]:
        """Give each side's return in evaluation. `first` has the first side's scores."""
        row = {self._first: first["eval_return_mean"]}
        for key, (_, trained, env) in zip(self._keys, self._sides, strict=True):
            result = play(env, trained.agent(env.num_envs), self._seeds, each_step)
            row[key] = result.return_mean
        return row

    def note(self, folder: RunFolder) -> None:
        """Record the masks and the readings that each side has seen, which a served policy needs."""
        records = [
            {
                "env_spec": replace(trained.spec, masks=learning.masks | trained.spec.masks).to_json(),
                "observation_ranges": learning.ranges.ranges(),
            }
            for learning, trained, _ in self._sides
        ]
        folder.note(teams=records)
