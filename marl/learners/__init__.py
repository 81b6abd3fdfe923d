"""What a method is written on, and the built-in objectives to extend.

Each built-in method is a file here, and imports only public names. Its keys are in `settings/`.
"""

from typing import TYPE_CHECKING

from marl.lazy import lazy_exports

if TYPE_CHECKING:
    from marl.config.base import Section, fixed, follows
    from marl.config.common import Config, Defaults, round_down
    from marl.config.embeddings import read_embeddings
    from marl.config.keys import Activation, CoreName, PartName
    from marl.config.policy import CriticSettings, PolicySettings
    from marl.config.replay import ReplaySettings, has_short_episodes
    from marl.config.rollouts import EpochSettings, RolloutSettings, WorkerSettings
    from marl.config.schedule import Schedule
    from marl.config.sections import (
        ActionNoise,
        Epsilon,
        Exploration,
        Fraction,
        ObservationScaling,
        OptimizerSettings,
        Priorities,
        Scaling,
        SearchExploration,
        SearchSettings,
        Share,
        TargetSettings,
    )
    from marl.config.spaces import bounded_only, check_separate_actors, discrete_only
    from marl.data.recent import Recent, RecentReplay
    from marl.learners.a2c import A2CLearner
    from marl.learners.actor_critic import ActorCritic, PolicyOutputs
    from marl.learners.base import Learner, LearnerSpec, Networks, Stage
    from marl.learners.ddpg import DDPGLearner
    from marl.learners.loss import Loss
    from marl.learners.off_policy import OffPolicyActorCritic
    from marl.learners.ppo import PPOLearner
    from marl.learners.qmix import QLearner
    from marl.learners.sac import SACLearner
    from marl.learners.settings.a2c import A2CSettings, A3CSettings
    from marl.learners.settings.ddpg import DDPGSettings, OffPolicySettings
    from marl.learners.settings.ppo import PPOSettings
    from marl.learners.settings.qmix import IQLSettings, QMIXSettings, QSettings, ReplayQSettings
    from marl.learners.settings.sac import SACSettings
    from marl.learners.values import TeamValues, q_networks
    from marl.ops.returns import discounted_sum

__all__, __getattr__ = lazy_exports(__name__, __file__)
