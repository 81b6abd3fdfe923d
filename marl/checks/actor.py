"""Try a user's actor on made-up episodes before training. The trials leave no trace."""

from __future__ import annotations

import copy
import difflib
import inspect
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import Mock

import numpy as np

from marl.agents import contract
from marl.agents.actor import Actor, Model, own_classes
from marl.agents.agent import TeamAgent
from marl.agents.building import actor_class, build_actor
from marl.agents.exploration import Explorer
from marl.batch import EXTRA, kind_of
from marl.config.common import Config
from marl.errors import InputError, RunError
from marl.networks.probes import random_inputs
from marl.parts import cause
from marl.update.plain import is_plain
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

_HOOKS = ("begin", "advance", "explore", "records", "select", "state", "restore")
_OTHER_NAMES = {"reset": "begin", "act": "select", "step": "advance", "record": "records"}
_STEPS = 6
Build = Callable[[bool], TeamAgent]  # makes a new agent, which explores or not


def check_actor(config: Config, team: TeamSpec, usual: type[Actor], model: Model) -> None:
    """Refuse an actor that fails, would have no effect, or would keep a run from repeating."""
    envs = team.n_agents + sum(team.action_sizes) + 1  # unlike N and A, so that a wrong axis shows

    def build(explores: bool) -> TeamAgent:
        rng = np.random.default_rng(0)
        explorer = Explorer(team, config.epsilon, config.exploration, envs, config.steps, rng)
        return TeamAgent(build_actor(config, team, usual, model, explorer if explores else None), envs)

    name = config.actor or actor_class(config, usual).__name__
    for check in (_names, _reaches_network, _explores, _repeats, _resumes, _serves):
        try:
            fault = check(build)
        except InputError:
            raise
        except RunError as error:
            raise InputError(f"The actor {name} cannot be used. {error}") from error.__cause__
        except Exception as error:
            raise InputError(f"The actor {name} fails: {cause(error)}.") from error
        if fault:
            raise InputError(f"The actor {name} cannot be used. {fault}")


def replaces_exploration(kind: type[Actor]) -> bool:
    """Tell whether a class has its own `explore`, and none of its methods reads ε or action noise."""
    has_own = any("explore" in vars(base) for base in own_classes(kind))
    return has_own and not _mentioned(kind) & {"epsilon", "explorer", "exploration", "explore"}


def play(agent: TeamAgent, seed: int = 0, changed: int | None = None) -> list[Arrays]:
    """Act for a few made-up steps, and return what was chosen and kept in each.

    Args:
        changed: An agent who sees other observations than the `seed` gives.
    """
    rng = np.random.default_rng(seed)
    results = []
    for t in range(_STEPS):
        envs = np.arange(1 if t == _STEPS - 2 else agent.num_envs)
        seen = random_inputs(agent.spec, agent.spec.observation_layout(), len(envs), rng)
        seen["alive"][:] = seen["acting"][:] = True
        if changed is not None and "obs" in seen:
            seen["obs"][:, changed] = np.roll(seen["obs"][:, changed], 1, axis=0)
        if not agent.actor.training:
            seen = {key: array for key, array in seen.items() if kind_of(key) != "state"}
        chosen = agent.act(envs, seen, t)
        agent.rewarded(envs, rng.normal(size=len(envs)))
        results.append(copy.deepcopy(chosen | {key: agent.carried[key] for key in agent.kept.values()}))
        if t == 1:
            agent.reset(envs[:1])
    return results


# The checks


def _names(build: Build) -> str | None:
    """Check the recorded arrays' names, and that a method meant as a hook is one."""
    actor = build(True).actor
    for name in actor.recorded:
        contract.check_name(actor, "records", name)
    own = own_classes(type(actor))
    methods = {name for base in own for name, x in vars(base).items() if inspect.isfunction(x)}
    for name in methods - _mentioned(type(actor)) - set(_HOOKS):
        meant = _OTHER_NAMES.get(name) or next(iter(difflib.get_close_matches(name, _HOOKS, 1, 0.8)), None)
        if meant and not name.startswith("_"):
            return f"Nothing calls its method `{name}`. Did you mean `{meant}`?"
    return None


def _reaches_network(build: Build) -> str | None:
    agent = build(False)
    inputs = {key for layout in agent.actor.model.layouts.values() for key in layout}
    for name, key in agent.kept.items():
        if key.startswith(EXTRA) and key not in inputs:
            return f"This algorithm's network takes no extras. To keep '{name}' from it, call it '_{name}'."
    return None


def _explores(build: Build) -> str | None:
    """Check that a user's `explore` is called, and reads no schedule that was turned off for it."""
    agent = build(True)
    actor: Any = agent.actor
    own = {name for base in own_classes(type(actor)) for name in vars(base)}
    if actor.spec.config.dataset and not own & {"begin", "advance", "select"}:
        return "A run on a dataset never explores, so it would be ignored. Remove it."
    actor.explore = Mock(wraps=actor.explore)
    actor.explorer.at = Mock(wraps=actor.explorer.at)
    play(agent)
    if actor.explorer.at.called and replaces_exploration(type(actor)):
        return (
            "Its `explore` turns the key `epsilon` off, since none of its methods names that, and yet a "
            "function that it calls reads it. Read self.epsilon in the method, and pass the number on."
        )
    if "explore" in own and not actor.explore.called:
        return (
            f"{actor.spec.config.algo} explores inside `select`, so `explore` would be ignored. "
            "Override `select`, or use another algorithm."
        )
    return None


def _repeats(build: Build) -> str | None:
    for explores in (True, False):
        if not _is_same(play(build(explores)), play(build(explores))):
            return (
                "It acts differently from the same seed, so the run would not repeat. Draw from the `rng` "
                "that each method is given, and keep nothing in globals or on the class."
            )
    return None


def _resumes(build: Build) -> str | None:
    """Check that a new actor, given the state of one that has acted, is like that one."""
    first = build(True)
    second = build(True)
    play(first)
    if not is_plain(first.actor.state()):
        return (
            "A checkpoint cannot hold what `state` returns. Use numbers, text, arrays, lists, and dicts "
            "whose keys are text."
        )
    second.restore(copy.deepcopy(first.state()))
    ours = {*vars(Actor(first.actor.spec)), *Actor.__annotations__, "recorded"}
    for name, value in vars(first.actor).items():
        is_data = _is_data(value) or isinstance(value, np.random.Generator | set)
        if name not in ours and is_data and not _is_same(value, getattr(second.actor, name, None)):
            return (
                f"It changes self.{name} as it acts, which a resumed run would lose. Return that from a "
                "method state(self), and set it in restore(self, state). What belongs to one episode is "
                "better kept as an array from `begin`."
            )
    if not _is_same(play(first, 1), play(second, 1)):
        return "It acts differently once resumed. Cover all that it changes in `state` and `restore`."
    return None


def _serves(build: Build) -> str | None:
    """Check that an actor which claims to act alone can serve each agent in a call of its own."""
    agent = build(False)
    if not agent.actor.acts_alone or agent.spec.n_agents == 1:
        return None
    keys = [*agent.kept.values(), *agent.spec.action_layout()]
    steps = zip(play(agent), play(build(False), changed=0), strict=True)
    if not all(np.allclose(a[key][:, 1:], b[key][:, 1:], atol=1e-4) for a, b in steps for key in keys):
        return (
            "One agent's actions or arrays depend on what another sees. Set `acts_alone = False` in the "
            "class, so that a served policy asks for the whole team's observations."
        )
    return None


def _mentioned(kind: type) -> set[str]:
    """Collect the names that the user's methods and properties refer to."""
    members = [getattr(x, "fget", x) for base in own_classes(kind) for x in vars(base).values()]
    return {name for x in members if inspect.isfunction(x) for name in _names_in(x.__code__)}


def _names_in(code: Any) -> Iterator[str]:
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _names_in(constant)


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray | np.generic | int | float | str | None)


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, np.random.Generator):
        return _is_same(first.bit_generator.state, second and second.bit_generator.state)
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True
