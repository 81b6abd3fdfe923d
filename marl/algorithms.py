"""The algorithms by name, and how raw settings become the typed config of one. It loads no TensorFlow."""

from __future__ import annotations

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from marl import own_methods
from marl.config.base import fields_of, validate
from marl.config.checks.epymarl import refuse_foreign_keys
from marl.config.common import Config
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.parts import NETWORKS
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest

AUTO = "auto"  # which `marl.training.auto` replaces with one of them


@dataclass(frozen=True)
class Algorithm:
    """A built-in method. Its classes are named as text, so that they load only when they are needed.

    Attributes:
        learner_name: Its learner, as `module:Class` below `marl.learners`.
        settings_name: Its keys and defaults, as `module:Class` below `marl.learners.settings`.
    """

    learner_name: str
    settings_name: str
    summary: str

    @property
    def learner(self) -> Any:
        return resolve_name(f"marl.learners.{self.learner_name}")

    @property
    def settings(self) -> type[Config]:
        kind: type[Config] = resolve_name(f"marl.learners.settings.{self.settings_name}")
        return kind


# fmt: off
Q_LEARNING = {
    "iql": Algorithm("qmix:QLearner", "qmix:IQLSettings",
        "Independent Q-learning: each agent learns from the team's reward"),
    "vdn": Algorithm("qmix:QLearner", "qmix:VDNSettings",
        "Q-learning on the sum of the agents' values"),
    "qmix": Algorithm("qmix:QLearner", "qmix:QMIXSettings",
        "Q-learning through a monotonic mixer that reads the state"),
    "dqn": Algorithm("qmix:QLearner", "qmix:DQNSettings",
        "IQL with the usual one-agent defaults: feed-forward, single transitions"),
    "qplex": Algorithm("qmix:QLearner", "qmix:QPLEXSettings",
        "Q-learning through a dueling mixer that can rank joint actions freely"),
    "qatten": Algorithm("qmix:QLearner", "qmix:QattenSettings",
        "Q-learning through a mixer of multi-head attention"),
    "wqmix": Algorithm("wqmix:WQMIXLearner", "wqmix:WQMIXSettings",
        "Weighted QMIX: a central critic, and more weight on the best joint actions"),
    "qtran": Algorithm("qtran:QTRANLearner", "qtran:QTRANSettings",
        "An unrestricted joint value, tied to the agents' sum by two penalties"),
    "pqn": Algorithm("pqn:PQNLearner", "pqn:PQNSettings",
        "Q(λ) on fresh experience with layer norm: no replay, no target network"),
    "async_dqn": Algorithm("qmix:QLearner", "qmix:AsyncDQNSettings",
        "n-step Q-learning whose workers send gradients, with no replay"),
}
POLICY_GRADIENTS = {
    "ppo": Algorithm("ppo:PPOLearner", "ppo:PPOSettings",
        "Proximal policy optimisation"),
    "ippo": Algorithm("ppo:PPOLearner", "ppo:PPOSettings",
        "PPO by its name for a team: each critic sees its agent's observation"),
    "mappo": Algorithm("ppo:PPOLearner", "ppo:MAPPOSettings",
        "PPO whose critic sees the state"),
    "happo": Algorithm("happo:HAPPOLearner", "ppo:HAPPOSettings",
        "PPO with an actor for each agent, updated one after another"),
    "mat": Algorithm("mat:MATLearner", "ppo:MATSettings",
        "PPO with a transformer that decodes the team's action, agent by agent"),
    "coma": Algorithm("coma:COMALearner", "a2c:COMASettings",
        "Actor-critic with a counterfactual baseline for each agent"),
    "a2c": Algorithm("a2c:A2CLearner", "a2c:A2CSettings",
        "Advantage actor-critic"),
    "maa2c": Algorithm("a2c:A2CLearner", "a2c:MAA2CSettings",
        "A2C whose critic sees the state"),
    "impala": Algorithm("impala:IMPALALearner", "a2c:IMPALASettings",
        "Actor-critic with V-trace, which corrects for a lagging actor"),
    "a3c": Algorithm("a2c:A2CLearner", "a2c:A3CSettings",
        "Actor-critic whose workers send gradients to a shared RMSProp"),
}
OFF_POLICY = {
    "maddpg": Algorithm("ddpg:DDPGLearner", "ddpg:DDPGSettings",
        "Deterministic actors that ascend a central critic of the joint action"),
    "matd3": Algorithm("ddpg:TD3Learner", "ddpg:TD3Settings",
        "MADDPG with twin critics, noise on the targets, and slower actors"),
    "masac": Algorithm("sac:SACLearner", "sac:SACSettings",
        "Stochastic actors that ascend twin central critics and their own entropy"),
    "hasac": Algorithm("sac:HASACLearner", "sac:HASACSettings",
        "MASAC with an actor for each agent, updated one after another"),
    "facmac": Algorithm("facmac:FACMACLearner", "ddpg:FACMACSettings",
        "Deterministic actors that ascend their own critics through a mixer"),
    "ddpg": Algorithm("ddpg:DDPGLearner", "ddpg:DDPGSettings",
        "MADDPG by its name for one agent"),
    "td3": Algorithm("ddpg:TD3Learner", "ddpg:TD3Settings",
        "MATD3 by its name for one agent"),
    "sac": Algorithm("sac:SACLearner", "sac:SACSettings",
        "MASAC by its name for one agent"),
}
ALGORITHMS = Q_LEARNING | POLICY_GRADIENTS | OFF_POLICY | {
    "bc": Algorithm("bc:CloningLearner", "bc:BCSettings",
        "Behaviour cloning: act as a dataset does"),
    "icq": Algorithm("icq:ICQLearner", "icq:ICQSettings",
        "Implicit constraint Q-learning: clone the better actions in a dataset"),
    "rec_dqn": Algorithm("recommender.learner:RecDQNLearner", "recommender:RecDQNSettings",
        "DQN that ranks a feed: scores each candidate item for a user and her history"),
    "unreal": Algorithm("unreal.learner:UnrealLearner", "unreal:UnrealSettings",
        "A3C with pixel control, reward prediction and value replay"),
    "muzero": Algorithm("muzero.learner:MuZeroLearner", "muzero:MuZeroSettings",
        "Tree search over the joint action, in a learnt model of the team"),
}
# fmt: on


def parse_config(document: Document, imports: bool = False) -> Config:
    """Turn raw settings into the typed config of the algorithm that they name.

    Args:
        imports: Import a user's method, under `algo` or `learner`, for the keys that it declares. Without
            this the config only outlines such a run, and cannot train it.
    """
    name = _algorithm_name(document)
    values = document.values | {"algo": name}
    if name == AUTO:
        return _outline_of_auto(document, imports)
    kind = ALGORITHMS[name].settings if name in ALGORITHMS else own_methods.Outline
    if name not in ALGORITHMS or values.get("learner"):
        if imports:
            kind = own_methods.settings_for(values, ALGORITHMS[name].settings if name in ALGORITHMS else None)
        else:
            values = own_methods.outlined(values, kind)
    if unknown := [key for key in values if key not in fields_of(kind)]:
        refuse_foreign_keys(
            document, {other: entry.settings for other, entry in ALGORITHMS.items()} | {name: kind}
        )
        if reasons := list(filter(None, (_why_ignored(key, name, document) for key in unknown))):
            raise InputError("\n".join(reasons))
    config = validate(kind, values, document.places, name)
    return own_methods.with_priorities(config) if imports else config


def method_of(config: Config) -> Any:
    """Return the `Learner` subclass that `algo` names, which defines the agents' network and actor."""
    if config.algo in ALGORITHMS:
        return ALGORITHMS[config.algo].learner
    return getattr(config, own_methods.TIED, None) or own_methods.load(config.algo, "algo")


def is_centralised(config: Config) -> bool:
    """Tell whether agents read each other's observations in order to act."""
    from marl.agents.building import actor_class

    actor = actor_class(config, method_of(config).actor)
    return not actor.acts_alone or NETWORKS.load(config.network).communicates


def fitting(team: TeamSpec) -> list[str]:
    """List the algorithms that can serve a team's spaces."""
    return [name for name, algorithm in ALGORITHMS.items() if algorithm.settings.why_unfit(team) is None]


def check_fit(config: Config, team: TeamSpec) -> None:
    """Refuse an algorithm that cannot serve a team's spaces, and name those that can."""
    if reason := config.why_unfit(team):
        raise InputError(
            f"{config.algo} cannot serve this env: {reason}. Use one of: {', '.join(fitting(team))}."
        )


def _outline_of_auto(document: Document, imports: bool) -> Config:
    """Check what can be known of a run before its algorithm is chosen."""
    kinds = {name: algorithm.settings for name, algorithm in ALGORITHMS.items()}
    known = {key for kind in kinds.values() for key in fields_of(kind)}
    if unknown := [key for key in document.values if key not in known]:
        refuse_foreign_keys(document, kinds)
        if document.values.keys() & {"base", "grid", "seeds", "search"} & {*unknown}:
            raise InputError("This file is a sweep, and not one run's config. Run it with `marl-run sweep`.")
    if imports or document.values.get("learner"):
        raise InputError(
            f"This needs an algorithm by its name. Set `algo` to one of: {', '.join(ALGORITHMS)}."
        )
    values = {
        key: value for key, value in document.values.items() if key in fields_of(Config) or key in unknown
    }
    values |= {"algo": AUTO, "dataset": document.values.get("dataset")}
    return validate(own_methods.Outline, values, document.places, "any algorithm")


def _algorithm_name(document: Document) -> str:
    given = document.values.get("algo")
    place = f"{document.places['algo']}: " if "algo" in document.places else ""
    name = AUTO if given is None else str(given).strip()
    if ":" in name or name.endswith(".py"):
        return own_methods.full_name(name)
    if name.lower() in (*ALGORITHMS, AUTO):
        return name.lower()

    refuse_foreign_keys(document, {name: algorithm.settings for name, algorithm in ALGORITHMS.items()})
    raise InputError(
        f"{place}There is no algorithm '{given}'.{nearest(name.lower(), list(ALGORITHMS))} "
        f"The algorithms are: {', '.join(ALGORITHMS)}; or your own, as mine.py."
    )


def _why_ignored(key: str, name: str, document: Document) -> str | None:
    """Return the message for a key that only other algorithms have, or None for a key that none has."""
    users = [other for other, algorithm in ALGORITHMS.items() if key in fields_of(algorithm.settings)]
    if not users:
        return None
    place = f"{document.places[key]}: " if key in document.places else ""
    return f"{place}'{key}' would be ignored by {name}. Remove it, or use one of: {', '.join(users)}."
