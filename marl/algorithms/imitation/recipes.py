"""Behaviour cloning."""

from marl.algorithms.imitation.config import BCConfig
from marl.algorithms.recipe import policy_recipe

RECIPES = {
    "bc": policy_recipe(
        "Behaviour cloning: act as a dataset does",
        BCConfig,
        f"{__package__}.cloning:CloningLearner",
        network=f"{__package__}.cloning:network",
    )
}
