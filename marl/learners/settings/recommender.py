"""The settings of `rec_dqn`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from marl import InputError
from marl.learners import Defaults, ObservationScaling, ReplayQSettings, fixed, read_embeddings, round_down
from marl_envs import TeamSpec, feed_of, not_a_feed

_USUAL_HISTORY = 5
_TABLE = "agent/towers/0/network/id_table/vectors"


class RecDQNSettings(ReplayQSettings):
    starts: ClassVar[tuple[str, ...]] = ()

    network: Literal["default"] = fixed("default")
    network_args: dict[str, Any] = fixed({})
    core: Literal["none"] = fixed("none")
    core_layers: int = fixed(1)
    burn_in: int = fixed(0)
    cnn: Literal["auto"] = fixed("auto")
    encoder: None = fixed(None)
    encoder_args: dict[str, Any] = fixed({})
    agent_id: bool = fixed(False)
    last_action: bool = fixed(False)
    last_reward: bool = fixed(False)
    sharing: Literal["all"] = fixed("all")
    obs: ObservationScaling = fixed(ObservationScaling())
    dueling: bool = fixed(False)
    own_reward: float = fixed(0.0)

    hidden_size: PositiveInt = 128
    batch_size: PositiveInt = 64
    lr: NonNegativeFloat = 1.2e-3

    embeddings: str | None = None
    """A CSV file with a vector for each id. That table is frozen; without one, it is learned."""
    embedding_size: PositiveInt | None = None
    """The width of the table: the file's, or by default 32."""
    last_clicked: PositiveInt | None = None
    """How many of the latest clicked items are read; by default 5, or as many as the env shows."""
    last_skipped: PositiveInt | None = None
    """Likewise for skipped items."""
    history_size: PositiveInt = 16
    """The width of each of the two GRUs."""
    last_activation: Literal["linear", "relu", "softplus", "sigmoid", "tanh"] = "linear"
    """The activation of the score. Any but `linear` turns `reward.standardise` off."""

    @model_validator(mode="before")
    @classmethod
    def _raw_rewards_for_bounded_scores(cls, values: Any) -> Any:
        reward = values.get("reward") or {}
        if str(values.get("last_activation")).strip().lower() in ("linear", "none"):
            return values
        return (
            values | {"reward": {"standardise": False, **reward}} if isinstance(reward, Mapping) else values
        )

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if self.last_activation != "linear" and self.reward.standardise:
            raise ValueError(
                f"reward.standardise centres the values on 0 and lets them take any size, which "
                f"`last_activation: {self.last_activation}` cannot follow. Set reward.standardise to false."
            )
        if not self.widths:
            raise ValueError("without a dense layer every user would get the same order. Set layers above 0.")
        return self

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        cause = not_a_feed(team)
        return cause and f"{cause} (see docs/recommender.md)"

    def check(self, team: TeamSpec) -> None:
        super().check(team)
        for key, wanted in (("clicked", self.last_clicked), ("skipped", self.last_skipped)):
            if wanted and wanted > _places(team, key):
                raise InputError(
                    f"last_{key} is {wanted}, but the env's '{key}' has {_places(team, key)} places. "
                    "Lower it, or have the env show more."
                )

    def defaults(self, team: TeamSpec) -> Defaults:
        table = self.given_weights(team).get(_TABLE)
        own = {
            "last_clicked": min(_USUAL_HISTORY, _places(team, "clicked")),
            "last_skipped": min(_USUAL_HISTORY, _places(team, "skipped")),
            "embedding_size": 32 if table is None else table.shape[1],
            "window": 1,
            "num_envs": min(50, round_down(self.steps / 2000)),
            "steps_per_update": float(min(16, max(4, self.steps // 6000))),
        }
        return super().defaults(team) | self.target_kind(n_step=1) | own

    def given_weights(self, team: TeamSpec) -> dict[str, np.ndarray]:
        """Read the table in `embeddings`. A run that has a checkpoint no longer needs that file."""
        feed = feed_of(team)
        if not (self.embeddings and feed):
            return {}
        table = read_embeddings(self.embeddings, feed.largest_id)
        if self.embedding_size not in (None, table.shape[1]):
            raise InputError(
                f"embedding_size is {self.embedding_size}, but {self.embeddings} has {table.shape[1]} values "
                "for each id. Leave embedding_size out."
            )
        return {_TABLE: table}


def _places(team: TeamSpec, key: str) -> int:
    feed = feed_of(team)
    return feed.length(key) if feed else 0
