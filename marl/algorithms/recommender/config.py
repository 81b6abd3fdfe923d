"""The settings of `rec_dqn`."""
# mypy: disable-error-code="misc"

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from marl.algorithms.recommender.embeddings import read_table
from marl.config.common import round_down
from marl.config.q import QConfig
from marl.config.sections import ObservationScaling
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.feeds import feed_of

_USUAL_HISTORY = 5


class RecDQNConfig(QConfig):
    # What the shared pieces read, but this network has no use for. A class variable is not a key.
    core: ClassVar[Literal["none"]] = "none"
    core_layers: ClassVar[int] = 1
    burn_in: ClassVar[int] = 0
    cnn: ClassVar[Literal["auto"]] = "auto"
    encoder: ClassVar[None] = None
    encoder_args: ClassVar[dict[str, Any]] = {}
    agent_id: ClassVar[bool] = False
    last_action: ClassVar[bool] = False
    last_reward: ClassVar[bool] = False
    sharing: ClassVar[Literal["all"]] = "all"
    obs: ClassVar[ObservationScaling] = ObservationScaling()
    dueling: ClassVar[bool] = False

    usual_tau: ClassVar[float] = 0.05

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

    _table: np.ndarray | None = None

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

    def _default_target(self) -> dict[str, Any]:
        return {"n_step": 1}

    @property
    def table(self) -> np.ndarray | None:
        """The vectors in `embeddings`, once `fit` or `read_embeddings` has read them."""
        return self._table

    def fit(self, spec: TeamSpec) -> None:
        if feed := feed_of(spec):
            for key in ("clicked", "skipped"):
                shown = feed.length(key)
                self.default(**{f"last_{key}": min(_USUAL_HISTORY, shown)})
                if (wanted := getattr(self, f"last_{key}")) > shown:
                    raise InputError(
                        f"last_{key} is {wanted}, but the env's '{key}' has {shown} places. "
                        "Lower it, or have the env show more."
                    )
        self.read_embeddings(spec)
        self.default(
            embedding_size=32,
            window=1,
            num_envs=min(50, round_down(self.steps / 2000)),
            steps_per_update=float(min(16, max(4, self.steps // 6000))),
        )
        super().fit(spec)

    def read_embeddings(self, spec: TeamSpec) -> None:
        """Read the file, for a run that starts. One that goes on has the table among its weights."""
        if self.embeddings and (feed := feed_of(spec)):
            self._table = read_table(self.embeddings, feed.largest_id)
            width = self._table.shape[1]
            if self.default(embedding_size=width).embedding_size != width:
                raise InputError(
                    f"embedding_size is {self.embedding_size}, but {self.embeddings} has {width} values for "
                    "each id. Leave embedding_size out."
                )
