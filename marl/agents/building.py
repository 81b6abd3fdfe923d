"""Build the actor that a config asks for: the algorithm's own, as the key `actor` changes it."""

from __future__ import annotations

from marl.agents.actor import Actor, ActorSpec, Model, is_users, joined
from marl.agents.contract import kept_layout
from marl.agents.exploration import Explorer
from marl.config.common import Config
from marl.errors import InputError, RunError
from marl.parts import ACTORS, cause
from marl_envs import TeamSpec


def actor_class(config: Config, usual: type[Actor]) -> type[Actor]:
    """Return the class that acts, where the algorithm's is `usual`.

    The user's hooks come first, and `super()` leads to the algorithm's.
    """
    if config.loaded_actor or not config.actor:
        return config.loaded_actor or usual
    own: type[Actor] = ACTORS.load(config.actor)
    for base in own.__mro__:
        if issubclass(base, Actor) and not is_users(base) and not issubclass(usual, base):
            raise InputError(
                f"The actor {config.actor} extends {base.__name__}, but {config.algo} acts by "
                f"{usual.__name__}. Subclass Actor, which goes with every algorithm."
            )
    return joined(own, usual)


def build_actor(
    config: Config,
    team: TeamSpec,
    usual: type[Actor],
    model: Model | None = None,
    explorer: Explorer | None = None,
) -> Actor:
    """Make the run's actor. Without an `explorer` it is greedy, and without a `model` it only declares."""
    kind = actor_class(config, usual)
    spec = ActorSpec(team, model, config, explorer)
    actor: Actor = ACTORS.instance(kind, config.actor or kind.__name__, spec, config.actor_args)
    return actor


def with_actor(config: Config, team: TeamSpec, usual: type[Actor]) -> Config:
    """Return a config that holds a user's actor, and the widths of the arrays that it gives the network."""
    kind = actor_class(config, usual)
    if config.loaded_actor or not is_users(kind):
        return config
    try:
        layout = kept_layout(build_actor(config, team, usual))
    except RunError as error:
        raise InputError(str(error)) from None
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The actor {kind.__name__} fails in `begin` or `records`: {cause(error)}."
        ) from error
    extras = {name: shape[1] for name, (shape, _) in layout.items() if not name.startswith("_")}
    return config.with_loaded_actor(kind, extras)
