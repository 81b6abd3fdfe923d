"""Builds a `TeamSpec` from an env's spaces, and reads the description in `spec.native` back."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Literal

from marl_envs.codec.actions import ActionFormat
from marl_envs.codec.observations import SpaceEncoder
from marl_envs.codec.spaces import Description, box_bounds, describe, kind_of, mark_images, plain_key
from marl_envs.errors import InputError, nearest
from marl_envs.feeds import KEYS as FEED_KEYS
from marl_envs.spec import Image, Part, TeamSpec, check_targets

Form = Literal["dict", "single", "tuple", "smac"]


def spec_from_spaces(
    observation_spaces: Mapping[Any, Any],
    action_spaces: Mapping[Any, Any],
    state_space: Any = None,
    form: Form = "dict",
    *,
    resize: Sequence[int] | None = None,
    greyscale: bool | None = None,
    frame_stack: int | None = None,
    images: Sequence[str] = (),
    turn_based: bool = False,
    max_episode_steps: int | None = None,
) -> TeamSpec:
    """Build the spec of a team from its Gymnasium (or legacy Gym) spaces.

    Args:
        observation_spaces: Each agent's space, by its name. Likewise `action_spaces`.
        state_space: The space of the env's global state, if it has one.
        form: How the env hands over observations and takes actions: in dicts by agent, bare for its
            single agent, in tuples, or in SMAC's lists.
        resize: The height and width to give every image.
        greyscale: Whether RGB images become one channel.
        frame_stack: How many of its latest observations an agent sees.
        images: The names of bounded Boxes to read as images. A bare space is "obs" or "state".
        turn_based: Whether a live agent can be waiting for its turn.
        max_episode_steps: The env's time limit, if it has one.
    """
    _check_settings(observation_spaces, action_spaces, form, resize, frame_stack)
    agents: list[dict[str, Any]] = [
        {
            "key": plain_key(key, "The env's list of agents"),
            "position": position,
            "observation": describe(space, f"The observation space of '{key}'"),
            "action": describe(action_spaces[key], f"The action space of '{key}'", action=True),
        }
        for position, (key, space) in enumerate(observation_spaces.items())
    ]
    native: dict[str, Any] = {
        "form": form,
        "agents": agents,
        "state": None if state_space is None else describe(state_space, "The state space"),
        "frames": {
            "resize": [int(n) for n in resize] if resize else None,
            "greyscale": bool(greyscale),
            "frame_stack": frame_stack or 1,
        },
    }
    if images:
        _mark_images(native, observation_spaces, state_space, images)
    bounds = _largest_ids(observation_spaces[agents[0]["key"]]) if agents else {}
    if bounds:
        native["largest_ids"] = bounds
    native["observation_bounds"] = _observation_bounds(agents, observation_spaces)
    encoders, obs_images = observation_encoders(native)
    state, state_images = state_encoder(native)
    formats = [ActionFormat(agent["action"]) for agent in agents]
    if (resize or greyscale) and not obs_images and not state_images:
        raise InputError(
            f"{'resize' if resize else 'greyscale'} is set, but the env has no image. Leave it out.\n"
            "An image is a Box of uint8 or bool with two or three axes, or another Box named in images."
        )
    if not obs_images and not any(encoder.width for encoder in encoders):
        raise InputError("The agents observe nothing. Give them an observation space, if only Discrete(1).")
    if not any(own.sizes or own.n_controls for own in formats):
        raise InputError("The agents' action spaces are empty. Give at least one agent something to choose.")

    parts = []
    for i, (encoder, own) in enumerate(zip(encoders, formats, strict=True)):
        check_targets(encoder.parts, own.sizes)
        parts += [replace(part, agent=i) for part in encoder.parts]
        parts += [Part(name, i, array, start, stop) for name, array, start, stop in own.columns]
    kinds = [(stem(agent["key"]), agent["observation"], agent["action"]) for agent in agents]
    distinct = [kind for i, kind in enumerate(kinds) if kinds.index(kind) == i]
    return TeamSpec(
        agents=tuple(str(agent["key"]) for agent in agents),
        groups=tuple(distinct.index(kind) for kind in kinds),
        obs_size=max(encoder.width for encoder in encoders),
        obs_images=tuple(obs_images),
        state_size=state.width if state else 0,
        state_images=tuple(state_images),
        action_sizes=tuple(map(max, zip_longest(*(own.sizes for own in formats), fillvalue=1))),
        control_sizes=tuple(own.n_controls for own in formats),
        parts=tuple(parts),
        turn_based=turn_based,
        max_episode_steps=max_episode_steps,
        native=native,
    )


def stem(agent: Any) -> str:
    """Strip the number from an agent's name: "archer_1" becomes "archer"."""
    return re.sub(r"[\W_]*\d+$", "", str(agent))


def observation_encoders(native: dict[str, Any]) -> tuple[list[SpaceEncoder], list[Image]]:
    """Build an encoder for each agent in `native`, and list the images that the encoders write."""
    images: list[Image] = []
    encoders = [
        SpaceEncoder(agent["observation"], "obs", f"agent '{agent['key']}'", images, **native["frames"])
        for agent in native["agents"]
    ]
    return encoders, images


def state_encoder(native: dict[str, Any]) -> tuple[SpaceEncoder | None, list[Image]]:
    """Build the encoder of the state in `native` (None if it has none), and list the images it writes."""
    images: list[Image] = []
    space = native["state"]
    encoder = SpaceEncoder(space, "state", "the state", images, **native["frames"]) if space else None
    return encoder, images


def native_of(spec: TeamSpec) -> dict[str, Any]:
    """Return `spec.native` or, for a batched env that has none, describe its arrays in that form."""
    if spec.native:
        return spec.native
    seen: dict[str, Description] = {}
    if spec.obs_size:
        seen["obs"] = {"kind": "Padded", "shape": [spec.obs_size]}
    for image in spec.obs_images:
        seen[image.name] = {"kind": "Image", "shape": list(image.shape), "high": image.high, "hwc": True}
    agents = [
        {"key": key, "position": i, "observation": _join(seen), "action": _plain_action(spec, i)}
        for i, key in enumerate(spec.agents)
    ]
    return {"form": "dict", "agents": agents, "state": None, "frames": {}}


def _observation_bounds(agents: list[dict[str, Any]], spaces: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """List the bounds of the observed Boxes. Consecutive agents with equal bounds share an entry."""
    found: list[dict[str, Any]] = []
    for agent in agents:
        boxes = box_bounds(agent["observation"], spaces[agent["key"]])
        if not found or found[-1]["boxes"] != boxes:
            found.append({"agents": [], "boxes": boxes})
        found[-1]["agents"].append(str(agent["key"]))
    return found


def _mark_images(
    native: dict[str, Any], spaces: Mapping[Any, Any], state: Any, images: Sequence[str]
) -> None:
    names = [] if state is None else mark_images(native["state"], state, images, "state")
    for agent in native["agents"]:
        names += mark_images(agent["observation"], spaces[agent["key"]], images, "obs")
    for name in images:
        if name not in names:
            raise InputError(
                f"images names '{name}', but the env has no such observation.{nearest(name, names)} "
                f"Its names are: {', '.join(sorted(set(names)))}."
            )


def _largest_ids(space: Any) -> dict[str, int]:
    """Find the upper bound of each integer Box of a feed. Return {} unless `space` has all its fields."""
    if kind_of(space) != "Dict" or not set(FEED_KEYS) <= space.spaces.keys():
        return {}
    boxes = {key: space[key] for key in FEED_KEYS if kind_of(space[key]) == "Box"}
    return {key: int(box.high.max(initial=0)) for key, box in boxes.items() if box.dtype.kind in "iu"}


def _plain_action(spec: TeamSpec, agent: int) -> Description:
    spaces: dict[str, Description] = {}
    k = len(spec.action_sizes)
    c = spec.control_sizes[agent]
    if k:
        kind = {"kind": "Discrete", "shape": []} if k == 1 else {"kind": "MultiDiscrete", "shape": [k]}
        spaces["actions"] = {**kind, "dtype": "int64", "sizes": list(spec.action_sizes), "starts": [0] * k}
    if c:
        spaces["controls"] = dict(kind="Box", shape=[c], dtype="float32", low=[-1] * c, high=[1] * c)
    return _join(spaces)


def _join(spaces: dict[str, Description]) -> Description:
    if len(spaces) == 1:
        return next(iter(spaces.values()))
    return {"kind": "Dict", "children": [list(item) for item in spaces.items()]}


def _check_settings(
    observations: Mapping[Any, Any],
    actions: Mapping[Any, Any],
    form: str,
    resize: Sequence[int] | None,
    frame_stack: int | None,
) -> None:
    if not observations or observations.keys() != actions.keys():
        raise InputError(
            "Every agent needs an observation space and an action space. "
            f"The first are given for {list(observations)} and the second for {list(actions)}."
        )
    if form not in ("dict", "single", "tuple", "smac") or (form == "single" and len(observations) > 1):
        raise InputError(f"form must be 'dict', 'tuple', 'smac' or, for one agent, 'single', not {form!r}.")
    if resize is not None and (len(resize) != 2 or min(resize) < 1):
        raise InputError(f"resize must be a height and a width, such as [84, 84], not {resize}.")
    if frame_stack is not None and frame_stack < 1:
        raise InputError(f"frame_stack must be at least 1, not {frame_stack}.")
