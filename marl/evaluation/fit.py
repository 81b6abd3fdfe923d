"""Fit a policy to an env whose team may have other agents, and other numbers of entities."""

from __future__ import annotations

from contextlib import suppress

from marl.errors import InputError, TiedToSize
from marl.evaluation.trained import Trained
from marl_envs import TeamSpec
from marl_envs.codec.native import native_of
from marl_envs.codec.resize import entity_counts, stand_in
from marl_envs.compare import check_alike, differences, goes_by_name
from marl_envs.padding import Unpaddable


def fitted_to(trained: Trained, spec: TeamSpec, name: str) -> Trained:
    """Adapt the policy to the env `name`. Agents are matched by name, as `Policy` matches them."""
    own = trained.spec
    if own.tasks and any(each.topic != "state" for each in differences(own, spec)):
        with suppress(Unpaddable):  # a larger team may still suit a network that takes any size
            return trained.for_task(spec)
    counts = entity_counts(spec)
    entities = {part: counts.get(part, count) for part, count in entity_counts(own).items()}
    keys = [agent["key"] for agent in native_of(spec)["agents"]]
    renamed = goes_by_name(own) and goes_by_name(spec) and set(own.agents) != set(spec.agents)
    if renamed or spec.n_agents != own.n_agents:
        team = {key: _stand_in(own, spec, key, name) for key in keys}
    elif entities != entity_counts(own):
        by_name = set(own.agents) == set(spec.agents)
        team = {key: own.agents.index(str(key)) if by_name else i for i, key in enumerate(keys)}
    else:
        check_alike(own, spec, name)
        return trained
    try:
        resized = trained.for_team(team, entities)
    except TiedToSize as tied:
        raise _refusal(name, own, spec, tied) from None
    if resized.spec.obs_size != spec.obs_size and (tie := trained.model.facts()["tied_by"]["entities"]):
        raise _refusal(name, resized.spec, spec, TiedToSize(tie))
    check_alike(resized.spec, spec, name)
    return resized


def _stand_in(own: TeamSpec, spec: TeamSpec, key: str | int, name: str) -> int:
    """Find the trained agent that plays `key`: by its name, or where agents have none, by its group."""
    index = stand_in(own, key)
    group = spec.groups[spec.agents.index(str(key))]
    if index is None and not goes_by_name(spec) and group in own.groups:
        index = own.groups.index(group)
    if index is None:
        raise InputError(
            f"{name} does not fit the policy: nothing says which of {list(own.agents)} should play its agent "
            f"'{key}'. Give it the name of one of them, apart from a final number."
        )
    return index


def _refusal(name: str, own: TeamSpec, spec: TeamSpec, tied: TiedToSize) -> InputError:
    cause = next((each.text("policy") for each in differences(own, spec)), "its sizes differ")
    return InputError(f"{name} does not fit the policy: {cause}. {tied}")
