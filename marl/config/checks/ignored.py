"""Refuse keys that were given and can do nothing, because of another key or of the env."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from marl.config.sources import flattened
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl_envs import TeamSpec

log = logging.getLogger("marl")

_NEUTRAL_FLAGS = {"seed", "steps", "label"}  # which switch no other key off

# Keys that do nothing while another key has a certain value.
_SWITCHED_OFF = {
    "priorities.beta": ("priorities.alpha", 0),
    "grad_clip_by": ("grad_clip", None),
    "epsilon_spread": ("actors", 1),
    "agent_id": ("sharing", "none"),
    "weighting": ("alpha", 1),
    "c_clip": ("td_lambda", 0),
    "exploration.root_alpha": ("exploration.root_noise", 0),
}


def refuse_ignored(document: Document, resolved: Mapping[str, Any], spec: TeamSpec) -> None:
    """Refuse given keys that have no effect. Only warn of a file's key that a flag may have disabled.

    Args:
        document: What the user gave.
        resolved: The run's settings, nested and with all defaults filled in.
    """
    if document.is_shared:
        return
    flags = flattened(document.values).keys() - document.places.keys()
    problems = []
    for key, reason in ignored_keys(document.values, resolved, spec).items():
        place = f"{document.places[key]}: " if key in document.places else ""
        if is_a_runs_own(document.values, resolved) and (place or not document.places):
            continue
        if place and flags - _NEUTRAL_FLAGS:
            log.warning(f"{place}{key} has no effect, since {reason}.")
        else:
            problems.append(f"{place}{key} would be ignored, since {reason}. Remove it.")
    if problems:
        raise InputError("\n".join(problems))


def is_a_runs_own(values: Mapping[str, Any], resolved: Mapping[str, Any]) -> bool:
    """Tell whether `values` come from a run's `config.yaml`, by whether they set over half of all keys."""
    return len(values) > len(resolved) / 2


def ignored_keys(values: Mapping[str, Any], resolved: Mapping[str, Any], spec: TeamSpec) -> dict[str, str]:
    """Give each dotted key of `values` that does nothing in the `resolved` settings, with the reason."""
    given = {key for key, value in flattened(values).items() if value not in (None, [], False)}
    settings = flattened(resolved)
    reasons = dict(_by_switch(settings))
    reasons.update(_by_schedule(settings))
    reasons.update(_by_network(settings, spec))
    reasons.update(_by_env(settings, spec))
    return {key: reasons[key] for key in sorted(given & reasons.keys())}


def _by_switch(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, (switch, value) in _SWITCHED_OFF.items():
        if switch in settings and settings[switch] == value:
            yield key, f"{switch} is {'null' if value is None else value}"
    if settings.get("optimizer.name") != "muon":
        yield "optimizer.matrix_factor", "only Muon has one"


def _by_schedule(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    names = [key.removesuffix(".points") for key in settings if key.endswith(".points")]
    for name in (name for name in names if "_args." not in name):
        shape, start, end = (settings[f"{name}.{key}"] for key in ("shape", "start", "end"))
        if settings.get(f"{name}.kind") == "gaussian":
            yield f"{name}.theta", f"{name}.kind is gaussian, and not ou"
        if shape == "piecewise":
            yield from (
                (f"{name}.{key}", f"{name}.points sets the values") for key in ("start", "end", "steps")
            )
        elif shape == "constant" or start == end:
            unused = ("steps", "kind", "theta") if start == 0 else ("steps",)
            yield from ((f"{name}.{key}", f"{name} stays at {start:g}") for key in unused)


def _by_network(settings: dict[str, Any], spec: TeamSpec) -> Iterator[tuple[str, str]]:
    """Yield the network keys that have no effect, each with the reason.

    Mixers, critics and MuZero's model have layers too, which follow the keys of the agents' network.
    """
    reads_state = (
        settings.get("critic", "obs") not in ("obs", "shared", "pooled")
        or "mixer" in settings
        or "critic_size" in settings
    )
    if not reads_state and not spec.obs_size:
        for key in ("obs.scale", "obs.clip", "obs.standardise"):
            yield key, "the agents see only images, which are scaled by their bounds"
    is_built_in = ":" not in settings.get("network", "") + settings["algo"] + (settings.get("critic") or "")
    if is_built_in and not (settings.get("network_args.neighbours") or settings.get("learner")):
        yield "neighbours", "only `network: comm` with `network_args.neighbours` reads them"
    if not reads_state and settings.get("encoder"):
        yield "cnn", "`encoder` replaces the convolutions"
    if settings.get("network", "default") != "default":
        if ":" not in settings["network"]:  # a user's network may read any key
            yield "core_layers", f"`network: {settings['network']}` has one recurrent layer"
            if "critic" not in settings:
                yield "layers", f"`network: {settings['network']}` has dense layers of its own"
        return
    other_layers = settings.get("critic", "shared") != "shared" or "search.simulations" in settings
    if other_layers or (reads_state and (spec.obs_images or spec.state_images)):
        return
    layers = settings.get("layers", 1)
    if settings.get("core", "none") == "none" and (isinstance(layers, list) or not layers):
        yield "hidden_size", "there is no recurrent core, and `layers` sets the dense layers"
    if not layers:
        yield from ((key, "there are no dense layers") for key in ("activation", "layer_norm"))


def _by_env(settings: dict[str, Any], spec: TeamSpec) -> Iterator[tuple[str, str]]:
    if not spec.n_controls:
        yield from ((key, "the actions are discrete") for key in ("initial_std", "squash"))
    if spec.n_agents == 1:
        yield from ((key, "there is only one agent") for key in ("agent_id", "sharing"))
    limit = spec.max_episode_steps
    one_env = not any(value is not None for key, value in settings.items() if key.startswith("eval_env"))
    if one_env and limit and limit < (settings["max_episode_steps"] or 0):
        yield "max_episode_steps", f"the env itself ends its episodes after {limit:,} steps"
