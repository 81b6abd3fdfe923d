"""The process that Ray keeps for an actor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cloudpickle
import ray

from marl.config.objects import adopt
from marl.errors import InputError
from marl.runners.ray.bundle import Parcel, Unpacked
from marl.runners.ray.messages import Order, Rollout
from marl.runtime import start_tensorflow
from marl_envs.team import TeamEnv, open_env

if TYPE_CHECKING:
    from marl.runners.ray.actor import Actor


class Host:
    def __init__(self, index: int) -> None:
        self._index = index
        self._files: Unpacked | None = None
        self._env: TeamEnv | None = None
        self._actor: Actor | None = None

    def start(self, parcel: Parcel, payload: bytes) -> None:
        """Build the envs and the actor, or build them anew.

        `payload` is a pickled brief and the objects that it names, which may need the parcel's code.
        """
        self._files = self._files or parcel.unpack()
        self._close_env()
        try:
            brief, objects = cloudpickle.loads(payload)
        except Exception as error:
            raise InputError(f"An actor cannot load what was passed from Python: {error}.") from None
        adopt(objects)
        config = brief.config
        for key, value in list(config):
            setattr(config, key, self._files.relocated(value))
        self._env = open_env(brief.env(config), brief.num_envs(self._index), config.workers or 0)
        start_tensorflow(config.threads)
        from marl.runners.ray.actor import Actor, Worker

        kind = Worker if config.has_workers else Actor
        self._actor = kind(brief, self._index, self._env, self._files.scratch / "replay")

    def roll(self, order: Order, weights: list[Any]) -> Rollout:
        """`weights` holds a reference. In a list, Ray leaves it to the actor whether to fetch it."""
        actor, self._actor = self._actor, None  # after a failure nothing more is played until `start`
        if actor is None:
            raise ray.exceptions.RayError("its process started again")
        rollout = actor.roll(order, lambda: ray.get(weights[0]))
        self._actor = actor
        return rollout

    def close(self) -> None:
        self._close_env()
        if self._files:
            self._files.close()

    def _close_env(self) -> None:
        env, self._env, self._actor = self._env, None, None
        if env:
            env.close()
