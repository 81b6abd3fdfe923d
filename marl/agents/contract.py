"""Call an actor's hooks, check what they return, and cast it to the types that the batch holds."""

from __future__ import annotations

import re
from bdb import BdbQuit
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from marl.agents.actor import Actor, own_classes
from marl.batch import OBSERVED, PER_SEQUENCE
from marl.errors import InputError, RunError
from marl_envs.codec.actions import branch_starts
from marl_envs.errors import nearest
from marl_envs.loading.names import summarise
from marl_envs.spec import Arrays, Layout

_TAKEN = {
    *OBSERVED,
    *PER_SEQUENCE,
    *("actions", "controls", "reward", "own_reward", "terminated", "truncated", "own_truncated", "mask"),
    *("weight", "seed", "returns", "advantages", "scores", "agent", "entities", "noise"),
    *("agent_id", "last_action", "action", "other_actions"),
}


def kept_layout(actor: Actor) -> Layout:
    """Declare the arrays that an actor keeps, by asking `begin` for one episode's."""
    layout: Layout = {}
    n = actor.spec.n_agents
    for name, value in _called(actor, "begin", actor.begin, np.random.default_rng(0)).items():
        check_name(actor, "begin", name, actor.recorded)
        array = np.asarray(value)
        if array.ndim != 2 or len(array) != n or not array.size:
            raise _fault(
                actor,
                f"begin gives '{name}' the shape {list(array.shape)}, where [{n}, k] is needed: a row for "
                f"each agent. To give the whole team one vector x, return np.tile(x, ({n}, 1)).",
            )
        layout[name] = (array.shape, array.dtype if name.startswith("_") else np.dtype(np.float32))
    return layout


def check_name(actor: Actor, hook: str, name: Any, others: Collection[str] = ()) -> None:
    """Refuse a name that a batch, a network or an export could not hold."""
    if not (isinstance(name, str) and re.fullmatch("_?[a-z][a-z0-9]*(_[a-z0-9]+)*", name)):
        raise _fault(actor, f"{hook} names an array {name!r}. Use small letters, digits and underscores.")
    if name in _TAKEN or name in others or "_image" in name:
        raise _fault(actor, f"{hook} names an array '{name}', which is taken. Choose another name.")


def begun(actor: Actor, layout: Layout, rng: np.random.Generator) -> Arrays:
    """Call `begin`, and check that it gives the same arrays as ever."""
    arrays = _called(actor, "begin", actor.begin, rng)
    if arrays.keys() != layout.keys():
        raise _fault(
            actor, f"begin gives {sorted(arrays)}, and earlier {sorted(layout)}. Always give the same arrays."
        )
    return {name: _cast(actor, "begin", name, arrays[name], *entry) for name, entry in layout.items()}


def advanced(actor: Actor, layout: Layout, inputs: Arrays, rng: np.random.Generator) -> Arrays:
    """Call `advance`, and check its changes to the kept arrays."""
    changes = _called(actor, "advance", actor.advance, inputs, rng)
    for name in changes.keys() - layout.keys():
        raise _fault(
            actor, f"advance gives '{name}', which `begin` does not.{nearest(name, layout)} Add it there."
        )
    return _all_cast(actor, "advance", changes, layout, len(inputs["acting"]))


def selected(actor: Actor, kept: Layout, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
    """Call `select`, and check its actions and the arrays that were recorded or kept with them."""
    team = actor.spec.team
    has_own_select = any("select" in vars(base) for base in own_classes(type(actor)))
    hook = "explore" if actor.training and not has_own_select else "select"
    chosen = _called(actor, hook, actor.select, envs, inputs, step)
    needed = team.action_layout() | (actor.recorded if actor.training else {})
    if actor.memory_size:
        needed["memory"] = ((team.n_agents, actor.memory_size), np.dtype(np.float32))
    for name in needed.keys() - chosen.keys():
        raise _missing(actor, name)
    known = needed | actor.recorded | kept
    for name in chosen.keys() - known.keys():
        raise _fault(
            actor,
            f"{hook} gives '{name}', which is not declared.{nearest(name, known)} To record it, add a method "
            f"records(self) that returns super().records() | {{'{name}': {np.shape(chosen[name])[1:]}}}. "
            "To keep it, return it from `begin`.",
        )
    chosen = _all_cast(actor, hook, chosen, known, len(envs))
    if "actions" in chosen:
        chosen["actions"] = _legal(actor, hook, chosen["actions"], inputs)
    return chosen


def _legal(actor: Actor, hook: str, actions: np.ndarray, observation: Arrays) -> np.ndarray:
    """Refuse an illegal choice. An agent that does not act gets its first legal one instead."""
    team = actor.spec.team
    starts = branch_starts(team.action_sizes)
    within = np.clip(actions, 0, np.array(team.action_sizes) - 1)
    wrong = (within != actions) | ~np.take_along_axis(observation["legal"], within + starts, -1)
    if not wrong.any():
        return actions
    for place in map(tuple, np.argwhere(wrong & observation["acting"][..., None])):
        raise _fault(
            actor,
            f"{hook} chose action {actions[place]} for {team.agents[place[1]]}, which is not legal there. "
            "Mask the scores first, with np.where(legal, scores, -np.inf).",
        )
    first = [branch.argmax(-1) for branch in np.split(observation["legal"], starts[1:], axis=-1)]
    return np.where(wrong, np.stack(first, -1), actions).astype(actions.dtype)


def _missing(actor: Actor, name: str) -> RunError:
    if name == "log_prob":
        return _fault(
            actor,
            "explore records no 'log_prob', by which the learner corrects for another way to act than its "
            "policy's. Call self.record('log_prob', x), with each choice's log-probability [E, N].",
        )
    if name in actor.recorded:
        return _fault(
            actor, f"records declares '{name}', but a step lacks it. In `explore`, always call self.record."
        )
    return _fault(actor, f"select returns no '{name}'. Start from what super().select returns.")


def _all_cast(actor: Actor, hook: str, arrays: Mapping[str, Any], layout: Layout, count: int) -> Arrays:
    return {
        name: _cast(actor, hook, name, value, (count, *layout[name][0]), layout[name][1])
        for name, value in arrays.items()
    }


def _cast(actor: Actor, hook: str, name: str, value: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise _fault(actor, f"{hook} gives {type(value).__name__} for '{name}'. Give an array of numbers.")
    if array.shape != shape:
        is_one_branch = name == "actions" and shape[-1] == 1
        given = array.shape[:-1] if is_one_branch and array.shape[2:] == (1,) else array.shape
        raise _fault(
            actor,
            f"{hook} gives '{name}' the shape {list(given)}, where "
            f"{list(shape[:-1] if is_one_branch else shape)} is needed"
            f"{'' if hook == 'begin' else f', in {shape[0]} envs'}. Check the axes.",
        )
    if array.dtype.kind == "f" and dtype.kind != "f":
        remedy = "Give each choice's index." if name == "actions" else "Let `begin` give floats too."
        raise _fault(actor, f"{hook} gives floats for '{name}', which holds whole numbers. {remedy}")
    cast = array.astype(dtype, copy=False)
    if dtype.kind == "f" and not name.startswith("_") and not np.isfinite(cast).all():
        raise _fault(
            actor, f"{hook} gives NaN or infinity for '{name}'. Look for a logarithm of 0, or 0 / 0."
        )
    return cast


def _called(actor: Actor, hook: str, method: Callable[..., Any], *given: Any) -> Mapping[str, Any]:
    """Call a hook that returns arrays by name. An exception becomes a RunError that names it."""
    try:
        value = method(*given)
    except (InputError, RunError, BdbQuit):
        raise
    except Exception as error:
        hint = ""
        if isinstance(error, KeyError) and error.args == ("state",):
            hint = "\nOnly training may read the state, since a served policy has none."
        raise _fault(actor, f"{hook} fails with {summarise(error)}{hint}") from error
    if not isinstance(value, Mapping):
        raise _fault(actor, f"{hook} returns {type(value).__name__}. Return a dict of arrays by name.")
    return value


def _fault(actor: Actor, text: str) -> RunError:
    return RunError(f"{type(actor).__name__}.{text}")
