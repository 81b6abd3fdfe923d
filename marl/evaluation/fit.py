"""Whether a policy fits an env, and how it is made to where only the sizes differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from marl.errors import InputError, TiedToSize
from marl.evaluation.trained import Trained
from marl_envs import TeamSpec
from marl_envs.codec.native import native_of
from marl_envs.codec.resize import entity_counts, stand_in
from marl_envs.feeds import feed_of


def fitted_to(trained: Trained, spec: TeamSpec, name: str) -> Trained:
    """The policy for the env `name`, whose team may have other numbers of agents and of entities."""
    own, counts = trained.spec, entity_counts(spec)
    entities = {part: counts.get(part, count) for part, count in entity_counts(own).items()}
    keys = [agent["key"] for agent in native_of(spec)["agents"]]
    if spec.n_agents != own.n_agents:
        kinds = {group: own.groups.index(group) for group in own.groups}
        likes = [stand_in(own, key) for key in keys]
        indices = [
            kinds.get(group, 0) if i is None else i for i, group in zip(likes, spec.groups, strict=True)
        ]
    elif entities != entity_counts(own):
        indices = list(range(own.n_agents))
    else:
        check_alike(own, spec, name)
        return trained
    try:
        resized = trained.for_team(dict(zip(keys, indices, strict=True)), entities)
    except TiedToSize as tied:
        raise InputError(
            f"{name} does not fit the policy: {_difference(own, spec) or 'its sizes differ'}. {tied}"
        ) from None
    if resized.spec.obs_size != spec.obs_size and trained.model.facts()["tied_by"]["entities"]:
        tie = TiedToSize(trained.model.facts()["tied_by"]["entities"])
        raise InputError(f"{name} does not fit the policy: {_difference(resized.spec, spec)}. {tie}")
    check_alike(resized.spec, spec, name)
    return resized


def check_alike(
    trained: TeamSpec, other: TeamSpec, name: str, with_state: bool = False, owner: str = "policy"
) -> None:
    """Refuse an env whose arrays are not those that a policy was built for."""
    if difference := _difference(trained, other, with_state, owner):
        raise InputError(
            f"{name} does not fit the {owner}: {difference}. "
            f"Use an env, and env arguments, with the {owner}'s spaces."
        )
    for what, needed, found in _orders(trained, other):
        if needed != found and sorted(needed) == sorted(found):
            raise InputError(
                f"{name} does not fit the {owner}: its {what} are in the order {found}, and the {owner}'s "
                f"{needed}. Put them in the {owner}'s order."
            )


def _difference(
    trained: TeamSpec, other: TeamSpec, with_state: bool = False, owner: str = "policy"
) -> str | None:
    """The first size in which two teams differ."""

    def traits(spec: TeamSpec) -> dict[str, Any]:
        return {
            "agent count": spec.n_agents,
            "observation size": spec.obs_size,
            "image shapes": [image.shape for image in spec.obs_images],
            "discrete actions": list(spec.action_sizes),
            "continuous actions": list(spec.control_sizes),
            "turn taking": spec.turn_based,
            "feed": feed_of(trained) and feed_of(spec),
            "state": with_state and (spec.state_size, [image.shape for image in spec.state_images]),
        }

    for (what, needed), found in zip(traits(trained).items(), traits(other).values(), strict=True):
        if needed != found:
            return f"its {what} is {found}, and the {owner}'s {needed}"
    return None


def _orders(*specs: TeamSpec) -> Iterator[tuple[Any, ...]]:
    """Each list of names whose order the arrays follow: what it lists, and the list in each of `specs`."""
    yield "agents", *(list(spec.agents) for spec in specs)
    yield "images", *([image.name for image in (*spec.obs_images, *spec.state_images)] for spec in specs)
    fields: list[dict[tuple[int, str], list[str]]] = [defaultdict(list) for _ in specs]
    for spec, names in zip(specs, fields, strict=True):
        for part in sorted(spec.parts, key=lambda part: part.start):
            names[part.agent, part.array].append(part.name)
    for agent, array in list(fields[0]):
        what = "observation fields" if array == "obs" else "action fields"
        yield what, *(names[agent, array] for names in fields)
