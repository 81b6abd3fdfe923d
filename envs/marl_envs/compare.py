"""Compare two teams' spaces by what their arrays mean: names, order, shapes, bounds and offsets.

Whatever was stored for one team, be it weights or episodes, goes through here before it meets another.
The bounds of an observed Box are not compared, since its values reach the arrays as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from marl_envs.codec.native import native_of
from marl_envs.codec.resize import stand_in
from marl_envs.codec.spaces import Description, dotted, leaves
from marl_envs.errors import InputError
from marl_envs.feeds import feed_of
from marl_envs.spec import MASK_KEYS, TeamSpec

Fields = dict[str, Description]  # the leaves of a space by name, in the order of their columns

# What decides how a field's values become numbers, and what a message calls it.
_TRAITS = {
    "kind": "kind",
    "shape": "shape",
    "sizes": "number of choices",
    "length": "length",
    "starts": "first choice",
    "low": "lower bound",
    "high": "upper bound",
    "bounds": "range",
    "whole": "rounding to whole numbers",
    "characters": "alphabet",
    "item": "item",
    "edge": "edge_space",
    "children": "list of options",
    "first_action": "first_action",
}
_SIZES = ("shape", "sizes", "length", "first_action")  # which follow the numbers of agents and entities


class Difference(NamedTuple):
    """One way in which two teams differ.

    Attributes:
        topic: "agents", "observations", "actions" or "state".
        what: Its name in a message.
        stored: Its value for the team that something was stored for, as `found` is for the other.
        is_size: Whether it is a mere count, which some networks do not depend on.
    """

    topic: str
    what: str
    stored: Any
    found: Any
    is_size: bool = False

    def text(self, owner: str) -> str:
        """Describe the difference for a message. `owner` names what was stored, such as "policy"."""
        return f"its {self.what} is {self.found}, and the {owner}'s {self.stored}"


def check_alike(
    stored: TeamSpec, found: TeamSpec, name: str, with_state: bool = False, owner: str = "policy"
) -> None:
    """Refuse the team `found` unless its arrays mean what those of `stored` do.

    Args:
        name: What the message calls the source of `found`, such as the env's name.
        with_state: Whether the global state is used too.
        owner: What the message calls the source of `stored`, such as "policy" or "dataset".
    """
    if owner == "dataset" and found.neighbours and not stored.neighbours:
        raise InputError(f"{name} holds no neighbours. Store it again, with `neighbours: true`.")
    # Bare arrays hold controls from -1 to 1. As episodes they suit any bounds; a policy would serve them so.
    any_units = owner == "dataset" and not stored.native
    for difference in differences(stored, found):
        if any_units and difference.topic == "actions" and not difference.is_size:
            continue
        if with_state or difference.topic != "state":
            raise InputError(
                f"{name} does not fit the {owner}: {difference.text(owner)}. "
                f"Use an env, and env arguments, with the {owner}'s spaces."
            )


def differences(stored: TeamSpec, found: TeamSpec) -> Iterator[Difference]:
    """Yield every difference between two teams, starting with the sizes of their arrays."""
    return (each for each in _compared(stored, found) if each.stored != each.found)


def goes_by_name(spec: TeamSpec) -> bool:
    """Tell whether the agents' names are the env's own. In a tuple, or in PyMARL's files, they have none."""
    if spec.native:
        return spec.native["form"] == "dict" and spec.n_agents > 1
    return spec.agents != tuple(f"agent_{i}" for i in range(spec.n_agents)) and spec.n_agents > 1


def _compared(stored: TeamSpec, found: TeamSpec) -> Iterator[Difference]:
    def both(topic: str, what: str, read: Callable[[TeamSpec], Any], is_size: bool = True) -> Difference:
        return Difference(topic, what, read(stored), read(found), is_size)

    yield both("agents", "agent count", lambda spec: spec.n_agents)
    yield both("observations", "observation size", lambda spec: spec.obs_size)
    yield both("observations", "list of image shapes", lambda spec: [i.shape for i in spec.obs_images])
    yield both("actions", "number of discrete actions", lambda spec: list(spec.action_sizes))
    yield both("actions", "number of continuous actions", lambda spec: list(spec.control_sizes))
    yield both("state", "state size", lambda spec: spec.state_size)
    yield both("state", "list of the state's image shapes", lambda spec: [i.shape for i in spec.state_images])
    yield both("observations", "turn taking", lambda spec: spec.turn_based, is_size=False)
    if stored.neighbours:
        yield both("observations", "`neighbours`", lambda spec: spec.neighbours, is_size=False)
    if feed_of(stored):
        yield both("observations", "feed", feed_of)

    shared = set(stored.agents) & set(found.agents)
    if _has_moved(stored.agents, found.agents) or (goes_by_name(stored) and goes_by_name(found)):
        yield both("agents", "list of agents", lambda spec: list(spec.agents), is_size=False)
    if stored.native and found.native:
        yield both("observations", "frame_stack", lambda spec: spec.native["frames"]["frame_stack"], False)
        yield from _fields("state", "the state", _state(stored), _state(found))

    for agent, name in enumerate(found.agents):
        by_place = stored.n_agents == found.n_agents and name not in shared
        like = agent if by_place else stand_in(stored, name)
        if like is None:
            continue
        whose = f" of '{name}'" if found.n_agents > 1 else ""
        seen = _observed(stored, like), _observed(found, agent)
        if not _is_one_divided(*seen) and not _is_one_divided(*reversed(seen)):
            yield from _fields("observations", f"the observation{whose}", *seen)
        if found.native:  # a batched env that describes no spaces maps the arrays onto its own
            read = _actions if stored.native else _flat_actions
            yield from _fields("actions", f"the action{whose}", read(stored, like), read(found, agent))


def _fields(topic: str, where: str, stored: Fields, found: Fields) -> Iterator[Difference]:
    """Compare two spaces field by field. An undescribed space, or a missing property, matches anything."""
    if not (stored and found):
        return
    yield Difference(topic, f"list of fields in {where}", list(stored), list(found))
    for name in (name for name in stored if name in found):
        place = f"'{name}' in {where}" if len(stored) > 1 else where
        for key, what in _TRAITS.items():
            if key in stored[name] and key in found[name]:
                values = stored[name][key], found[name][key]
                if key != "shape" and all(isinstance(value, list) for value in values):
                    values = _shortened(*values)
                yield Difference(topic, f"{what} for {place}", *values, is_size=key in _SIZES)
        names = stored[name].get("names") or [], found[name].get("names") or []
        if _has_moved(*names):  # a column may be renamed
            yield Difference(topic, f"order of the columns of {place}", *names)


def _has_moved(stored: Sequence[str], found: Sequence[str]) -> bool:
    """Tell whether a name that both lists have stands in different places."""
    return any(stored.index(name) != found.index(name) for name in set(stored) & set(found))


def _shortened(stored: list[Any], found: list[Any]) -> tuple[Any, Any]:
    """Shorten two lists that each repeat one value, such as a Box's bounds, to those values."""
    if all(values and values.count(values[0]) == len(values) for values in (stored, found)):
        return stored[0], found[0]  # their lengths are compared as shapes
    return stored, found


def _observed(spec: TeamSpec, agent: int) -> Fields:
    """Describe an agent's observation fields. Where `spec.parts` divide a flat space, use their shapes."""
    parts = [part for part in spec.parts if part.agent == agent and part.array == "obs"]
    described = _leaves(spec.native["agents"][agent]["observation"], "obs") if spec.native else {}
    fields: Fields = {}
    for part in sorted(parts, key=lambda part: part.start):
        own = {"shape": list(part.shape or [part.stop - part.start])}
        targets = {"first_action": part.first_action} if part.shape else {}
        fields[part.name] = own | _as_observed(described.get(part.name, {})) | targets
    for image in spec.obs_images:
        if image.name in described or not spec.native:
            own = _as_observed(described.get(image.name, {}))
            fields[image.name] = own | {"kind": "Image", "shape": list(image.shape), "high": image.high}
    if not spec.native and not parts and spec.obs_size:  # its columns have no names
        return {}
    # PettingZoo's "observation", beside a mask, is the bare observation.
    return {"obs": fields["observation"]} if list(fields) == ["observation"] else fields


def _is_one_divided(whole: Fields, divided: Fields) -> bool:
    """Tell whether `divided` only names column ranges of a flat Box like `whole`."""
    is_flat = list(whole) == ["obs"] and whole["obs"].get("kind") == "Box" and len(whole["obs"]["shape"]) == 1
    return is_flat and not any("kind" in field for field in divided.values())


def _state(spec: TeamSpec) -> Fields:
    if not spec.native["state"] or spec.state_source != "env":
        return {}
    return {name: _as_observed(leaf) for name, leaf in _leaves(spec.native["state"], "state").items()}


def _as_observed(leaf: Description) -> Description:
    """Keep the properties of a leaf that decide its encoding.

    An image's own shape is not one of them, since images are resized.
    """
    kind = leaf.get("kind")
    if kind == "Image":
        return {"kind": kind, "high": leaf["high"], "bounds": leaf.get("bounds")}
    if kind in ("Box", "MultiBinary"):
        return {"kind": "Box", "shape": leaf["shape"] or [1], "names": leaf.get("names")}
    return {key: value for key, value in leaf.items() if key != "first_action"}


def _actions(spec: TeamSpec, agent: int) -> Fields:
    fields = _leaves(native_of(spec)["agents"][agent]["action"], "action")
    return {name: leaf | {"whole": not leaf["dtype"].startswith("float")} for name, leaf in fields.items()}


def _flat_actions(spec: TeamSpec, agent: int) -> Fields:
    """Describe an agent's action bounds and offsets without field names, which a batched env lacks."""
    fields = _actions(spec, agent).values()
    ends = {key: [end for leaf in fields for end in leaf.get(key, ())] for key in ("low", "high")}
    offsets = [start for leaf in fields for start in leaf.get("starts", ()) if start]
    return {"action": ends | {"starts": offsets or [0]}}


def _leaves(space: Description, bare: str) -> Fields:
    return {dotted(path, bare): leaf for path, leaf in leaves(space) if dotted(path, bare) not in MASK_KEYS}
