"""Fill a pool from the names in `partners` and `opponents`, and fit each policy to its seats."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from marl.agents.actor import Actor, Model
from marl.agents.controller import Controller, is_controller
from marl.agents.scored import Decoding, EpsilonGreedy, Noisy, Sampling, Stochastic
from marl.agents.switch import Switch
from marl.config.common import Config
from marl.config.keys import TaskSettings
from marl.config.objects import listed
from marl.config.pools import LEARNING, NOISY, PAST, RANDOM, SELF
from marl.errors import InputError
from marl.evaluation.fit import fitted_to
from marl.evaluation.trained import Trained, load_sides
from marl.runners.guests import NetworkGuest, Role, RuleGuest
from marl.runners.seats import Cast, Member, Part, Pool
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.codec.native import native_of
from marl_envs.codec.view import View
from marl_envs.compare import differences

if TYPE_CHECKING:
    from marl.runners.past import Past

Playable = Sequence[Trained] | Controller | None  # a network for each side, a rule, or random play
_ROLES: tuple[Role, ...] = ("partners", "opponents")
# These call the network once, with all rows, and keep nothing of a policy's from one episode to the next.
_SHAREABLE = (Actor, EpsilonGreedy, Sampling, Decoding, Noisy, Stochastic)


def load_playable(name: str) -> Playable:
    """Load a run, an export, a rule or `random`."""
    if name.lower() == RANDOM:
        return None
    return Controller(name) if is_controller(name) else load_sides(name)


@dataclass(frozen=True)
class Sources:
    """Where a pool's names lead.

    Attributes:
        own: What `self` and `noisy` play.
        past: The earlier copies of that, of which the first `past_count()` are ready.
        kept: The paths of a run's own copies of policies, by their names.
    """

    own: Playable = None
    past: Sequence[Playable] = ()
    past_count: Callable[[], int] = lambda: 0
    kept: Mapping[str, str] = field(default_factory=dict)


def fill(
    pool: Pool | None, task: TaskSettings, sources: Sources, rng: np.random.Generator, sample: bool = False
) -> None:
    """Seat the task's partners and opponents. With `sample`, all but stored opponents draw actions."""
    for role in _ROLES if pool else ():
        fill_role(pool, role, listed(getattr(task, role)), sources, rng, sample)


def fill_role(
    pool: Any, role: Role, names: list[str], sources: Sources, rng: np.random.Generator, sample: bool
) -> None:
    """Seat the policies with these `names` in one role. One that is named twice is drawn twice as often."""
    casting = _Casting(pool, role, sources, rng, sample)
    names = names if getattr(pool.seating, role).any() else []
    members = {name: casting.member(name) for name in dict.fromkeys(names)}
    pool.fill(role, [members[name] for name in names])


def fill_for_training(
    pool: Pool | None,
    config: Config,
    sides: Sequence[tuple[TeamSpec, Model, Past | None]],
    owner: int,
    kept: Mapping[str, str] | None = None,
    sample: bool = True,
) -> None:
    """Seat the others in a training env.

    Args:
        sides: Each learner's team, acting model and earlier copies.
        owner: Picks the random stream, where a run has several batches of envs.
    """
    pasts = [(spec, past) for spec, _, past in sides if past]
    copies = [[Trained(config, spec, model) for model in past.models] for spec, past in pasts]
    sources = Sources(
        own=[Trained(config, spec, model) for spec, model, _ in sides],
        past=list(zip(*copies, strict=True)),
        past_count=lambda: min(past.count() for _, past in pasts),
        kept=kept or {},
    )
    fill(pool, config, sources, stream(config.seed, "pool", owner), sample)


class _Casting:
    """Makes the members of one role. A policy gets one guest for all the seats that it was trained in.

    Policies that differ in their networks alone share that guest, so its NumPy work is done once for all.
    """

    def __init__(
        self, pool: Pool, role: Role, sources: Sources, rng: np.random.Generator, sample: bool
    ) -> None:
        self._pool = pool
        self._whole = pool.seating.whole
        self._role = role
        self._seats: np.ndarray = getattr(pool.seating, role)
        self._sources = sources
        self._rng = rng
        self._sample = sample
        self._parts: dict[tuple[int, tuple[int, ...]], tuple[Trained, Part]] = {}
        self._shared: list[tuple[Any, NetworkGuest]] = []  # each with its way to act

    def member(self, name: str) -> Member:
        try:
            return self._member(name)
        except InputError as error:
            hint = (
                " For sides that differ, use `teams`."
                if name in LEARNING and self._role == "opponents"
                else ""
            )
            raise InputError(f"{self._role}: {name} cannot play. {error}{hint}") from None

    def _member(self, name: str) -> Member:
        sources = self._sources
        if name == PAST and not sources.past:
            raise InputError("Only training keeps those copies. Name a checkpoint as RUN@STEP.")
        if name == PAST:
            casts = [self._cast(copy, self._sample) for copy in sources.past]
            return Member(name, casts, sources.past_count)
        is_own = name in (SELF, NOISY)
        policy = sources.own if is_own else load_playable(sources.kept.get(name, name))
        if policy is None:
            return Member(name, noise=(1.0, 1.0))
        cast = self._cast(policy, self._sample and (is_own or self._role == "partners"))
        return Member(name, [cast], noise=(0.0, float(name == NOISY)))

    def _cast(self, policy: Playable, sample: bool) -> Cast:
        assert policy is not None
        if isinstance(policy, Controller):
            view = View(self._whole, np.flatnonzero(self._seats.any(axis=0)))
            guest = RuleGuest(self._pool.seating, self._role, view, policy, self._pool.num_envs)
            return [[(guest, 0)]] * len(self._seats)
        return [list(map(partial(self._part, sample), self._shares(policy, seats))) for seats in self._seats]

    def _shares(self, sides: Sequence[Trained], seats: np.ndarray) -> list[tuple[Trained, list[int]]]:
        """Divide the `seats [N]` among a policy's sides by name. Failing that, its first side stands in."""
        agents = self._whole.agents
        wanted = set(np.compress(seats, agents))
        known = [
            side for side in sides if wanted & set(side.spec.agents) and set(side.spec.agents) <= set(agents)
        ]
        if wanted <= {agent for side in known for agent in side.spec.agents}:
            return [(side, sorted(map(agents.index, side.spec.agents))) for side in known]
        return [(sides[0], np.flatnonzero(seats).tolist())]

    def _part(self, sample: bool, share: tuple[Trained, list[int]]) -> Part:
        trained, agents = share
        key = (id(trained), tuple(agents))
        if key not in self._parts:  # it keeps the policy too, so that no other gets its id
            self._parts[key] = trained, self._new_part(trained, View(self._whole, agents), sample)
        return self._parts[key][1]

    def _new_part(self, trained: Trained, view: View, sample: bool) -> Part:
        spec = view.spec
        if trained.spec.n_agents == spec.n_agents and set(trained.spec.agents) != set(spec.agents):
            keys = [agent["key"] for agent in native_of(spec)["agents"]]
            trained = trained.for_team({key: i for i, key in enumerate(keys)}, {})
        own_frames = _differs_in_frames_alone(trained.spec, spec)
        if not own_frames:
            trained = fitted_to(trained, spec, f"The team {', '.join(spec.agents)}")
        switch = Switch(trained.model)
        agent = replace(trained, model=switch).agent(
            self._pool.num_envs, sample, int(self._rng.integers(2**31))
        )
        reads_reward = any("last_reward" in layout for layout in trained.model.layouts.values())
        rule = trained.config.team_reward if reads_reward else None
        way = (view.agents.tolist(), rule, _way_to_act(trained, agent.actor))
        for known, guest in self._shared:
            if known == way:
                return guest, guest.add(trained.model)

        corrected = None
        if trained.spec.advised:
            corrected = (
                trained.corrected_rule() if trained.path else Controller(trained.config.baseline or "")
            )
        guest = NetworkGuest(self._pool.seating, self._role, view, agent, switch, rule, own_frames, corrected)
        if type(agent.actor) in _SHAREABLE and not corrected:
            self._shared.append((way, guest))
        return guest, 0


def _way_to_act(trained: Trained, actor: Actor) -> list[Any]:
    """List what, beside its network, decides how a policy acts and what the network takes and gives."""
    source = trained.source
    kind = (source["settings"]["algo"], source["format_version"]) if isinstance(source, dict) else source.algo
    exploration = actor.explorer and (actor.epsilon, actor.explorer.settings)
    spec = replace(trained.spec, masks={})  # which a run adds to, so that they would differ on resuming
    return [kind, type(actor), exploration, spec.to_json(), trained.model.layouts, trained.model.facts()]


def _differs_in_frames_alone(trained: TeamSpec, seated: TeamSpec) -> bool:
    """Tell whether a policy knows these agents' spaces, but stacks or resizes frames otherwise."""
    if not (trained.native and seated.native) or trained.native["frames"] == seated.native["frames"]:
        return False
    spaces = [[agent["observation"] for agent in spec.native["agents"]] for spec in (trained, seated)]
    return spaces[0] == spaces[1] and not any(
        each.topic == "actions" for each in differences(trained, seated)
    )
