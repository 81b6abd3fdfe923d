"""Ask a rule for the agents whose readings a served policy must not act on."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.agents.controller import Controller
from marl.data.ranges import observation_fields
from marl.errors import EnvError
from marl_envs.codec.batch import is_waiting
from marl_envs.codec.spaces import Description, Path, dotted
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.spec import MASK_KEYS, Arrays

log = logging.getLogger("marl")


def rule_actions(
    rule: Controller,
    codec: Codec,
    observations: Mapping[Any, Any],
    infos: Mapping[Any, Any],
    faults: dict[Any, str],
    last_good: np.ndarray,
) -> dict[Any, Any]:
    """Return the rule's actions for the agents with `faults`, except those that have no decision to make.

    The rule is given the readings as they are. If it fails on them, it gets the agent's `last_good [N, D]`
    ones, and `faults` says so. A class is called for the other agents too, to keep its memory up to date.
    """
    actions: dict[Any, Any] = {}
    for agent, key in enumerate(codec.keys if faults or rule.is_class else ()):
        if key not in observations or is_waiting(infos.get(key)):
            continue
        if key not in faults:
            try:
                rule.act({key: observations[key]} if rule.is_class else {}, infos)
            except EnvError as error:
                log.warning(f"The fallback was not needed, but would have failed. {error}")
            continue
        space = codec.observation_space(agent)
        given = _completed(observations[key], space, {}, key)
        try:
            actions |= _asked(rule, codec, {key: given}, infos)
        except EnvError:
            fields = observation_fields(codec.spec, agent).items()
            good = {name: last_good[agent, part.start : part.stop] for name, part in fields}
            good = good if codec.spec.native else {"obs": last_good[agent]}
            try:
                actions |= _asked(rule, codec, {key: _completed(given, space, good, key)}, infos)
            except EnvError as error:
                raise EnvError(
                    f"For '{key}', {faults[key]}, and the fallback has no action. {error}"
                ) from None
            faults[key] += ". The rule failed on that, and was given the last good readings"
    return actions


def _asked(
    rule: Controller, codec: Codec, observations: dict[Any, Any], infos: Mapping[Any, Any]
) -> dict[Any, Any]:
    """Call the rule, and check its action against the space and any mask."""
    return codec.fitted(rule.act(observations, infos), codec.legal(observations, infos))


def _completed(value: Any, space: Description, good: Arrays, agent: Any, path: Path = ()) -> Any:
    """Give an observation all its fields, with NaN for missing numbers, or with the `good` fields by name."""
    kind = space["kind"]
    if path and path[0] in MASK_KEYS:
        return np.ones(space["shape"], np.int8) if value is None and "shape" in space else value
    if kind == "Dict" and (value is None or isinstance(value, Mapping)):
        given = dict(value or {})
        fields = space["children"]
        return given | {
            key: _completed(given.get(key), own, good, agent, (*path, key)) for key, own in fields
        }
    if kind == "Tuple" and (value is None or np.iterable(value)):
        items = dict(enumerate(() if value is None else value))
        return tuple(_completed(items.get(i), own, good, agent, (*path, i)) for i, own in space["children"])
    if not path and isinstance(value, Mapping) and "observation" in value:  # which comes with its mask
        return {**value, "observation": _completed(value["observation"], space, good, agent)}
    columns = good.get(dotted(path, "obs"))
    if columns is not None and kind in ("Box", "Padded", "MultiBinary"):
        return columns.reshape(space["shape"]).astype(space.get("dtype", np.float32))
    if columns is not None and kind == "Discrete":
        return int(columns.argmax()) + space["starts"][0]
    if kind in ("Box", "Dict", "Tuple"):
        return _numbers(value, space, agent)
    return np.full(space["shape"], np.nan) if value is None and "shape" in space else value


def _numbers(value: Any, space: Description, agent: Any) -> np.ndarray:
    """Read a Box, with NaN for what is no number. Refuse another shape, which a rule would misread."""
    shape = tuple(space.get("shape", ()))
    array = value if isinstance(value, np.ndarray) else np.array(value, object)
    if space["kind"] == "Box" and (value is None or not array.size):
        return np.full(shape, np.nan)
    if space["kind"] != "Box" or (array.shape != shape and {array.shape, shape} != {(), (1,)}):
        raise Misfit(
            f"The observation of agent '{agent}' holds {value!r:.60}, where a {space['kind']} of shape "
            f"{shape} belongs. Neither the policy nor its fallback can read that."
        )
    if array.dtype.kind not in "biuf":
        array = np.array([x if isinstance(x, int | float | np.number) else np.nan for x in array.flat], float)
    return array.reshape(shape)
