"""The registry: the algorithms by name, and the checks that need their recipes."""

from __future__ import annotations

import re

from marl.algorithms.imitation import recipes as imitation
from marl.algorithms.muzero import recipes as muzero
from marl.algorithms.off_policy import recipes as off_policy
from marl.algorithms.policy_gradient import recipes as policy_gradient
from marl.algorithms.recipe import Recipe
from marl.algorithms.recommender import recipes as recommender
from marl.algorithms.unreal import recipes as unreal
from marl.algorithms.value import recipes as value
from marl.config import stored
from marl.config.base import fields_of, keys_of, validate
from marl.config.checks.epymarl import refuse_foreign_keys
from marl.config.common import Config
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest

RECIPES: dict[str, Recipe] = {
    **value.RECIPES,
    **policy_gradient.RECIPES,
    **off_policy.RECIPES,
    **imitation.RECIPES,
    **recommender.RECIPES,
    **unreal.RECIPES,
    **muzero.RECIPES,
}


def parse_config(document: Document, is_stored: bool = False) -> Config:
    """Raw settings as the typed config of the algorithm that they name.

    Args:
        is_stored: Whether a run, an Agent or an export stored them, so that keys which were added since
            must keep the earlier behaviour. Settings that list every key count as stored anyway.
    """
    refuse_foreign_keys(document, {name: recipe.config for name, recipe in RECIPES.items()})
    given = document.values.get("algo")
    place = f"{document.places['algo']}: " if "algo" in document.places else ""
    if given is None and document.values.keys() & {"base", "grid", "seeds", "search"}:
        raise InputError("This file is a sweep, and not one run's config. Run it with `marl-run sweep`.")
    if given is None:
        misspelt = nearest("algo", document.values.keys() - {"algo"}).replace(
            "Did you mean", "Did you misspell it as"
        )
        raise InputError(
            f"{place}No algorithm is given.{misspelt} "
            f"Pass --algo, or set `algo` to one of: {', '.join(RECIPES)}."
        )
    name = str(given).strip().lower()
    if name not in RECIPES:
        raise InputError(
            f"{place}There is no algorithm '{given}'.{nearest(name, list(RECIPES))} "
            f"The algorithms are: {', '.join(RECIPES)}."
        )
    kind = RECIPES[name].config
    ignored = [_why_ignored(key, name, document) for key in document.values if key not in fields_of(kind)]
    if any(ignored):
        raise InputError("\n".join(filter(None, ignored)))
    values = document.values | {"algo": name}
    if is_stored or stored.is_complete(values):
        values = stored.upgraded(values, keys_of(kind))
    return validate(kind, values, document.places, name)


def _why_ignored(key: str, name: str, document: Document) -> str | None:
    """The message for a key that only other algorithms have. None for a key that none has."""
    users = [other for other, recipe in RECIPES.items() if key in fields_of(recipe.config)]
    if not users:
        return None
    place = f"{document.places[key]}: " if key in document.places else ""
    alike = [own for own in keys_of(RECIPES[name].config) if set(key.split("_")) & set(re.split("[_.]", own))]
    return (
        f"{place}'{key}' would be ignored by {name}.{nearest(key, alike)} "
        f"Remove it, or use one of: {', '.join(users)}."
    )


def fitting(spec: TeamSpec) -> list[str]:
    """The algorithms that can serve a team's spaces."""
    return [name for name, recipe in RECIPES.items() if recipe.why_unfit(spec) is None]


def check_fit(name: str, spec: TeamSpec) -> None:
    """Refuse an algorithm that cannot serve a team's spaces, and name those that can."""
    reason = RECIPES[name].why_unfit(spec)
    if reason:
        raise InputError(f"{name} cannot serve this env: {reason}. Use one of: {', '.join(fitting(spec))}.")
