"""The process that Ray keeps for an actor."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import cloudpickle
import ray

from marl.config.objects import adopt
from marl.errors import InputError
from marl.runners.curriculum import open_scheduled
from marl.runners.ray.bundle import CodeBundle, UnpackedBundle
from marl.runners.ray.messages import Rollout, RolloutRequest
from marl.runtime import claim_process, onednn_allowed, start_tensorflow
from marl_envs.team import TeamEnv, open_env

if TYPE_CHECKING:
    from marl.runners.ray.actor import Actor


class ActorHost:
    """The Ray actor around the `Actor` with this `index`. It outlives a failure, and can start anew."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._files: UnpackedBundle | None = None
        self._env: TeamEnv | None = None
        self._actor: Actor | None = None

    def start(self, bundle: CodeBundle, payload: bytes) -> None:
        """Build the envs and the actor, or build them anew.

        `payload` is a pickled `ActorSpec` and the objects that it names. Loading it may need `bundle`.
        """
        self._files = self._files or bundle.unpack()
        self._close_env()
        try:
            actor_spec, objects = cloudpickle.loads(payload)
        except Exception as error:
            raise InputError(f"An actor cannot load what was passed from Python: {error}.") from None
        adopt(objects)
        config = actor_spec.config.replaced(**self._files.relocated(dict(actor_spec.config)))
        actor_spec = replace(actor_spec, config=config)
        opener = partial(open_env, num_envs=actor_spec.num_envs(self._index), workers=config.workers or 0)
        self._env = open_scheduled(opener, actor_spec.env(config), config)
        claim_process()
        with onednn_allowed(config.onednn):
            start_tensorflow(config.threads)
        from marl.runners.ray.actor import Actor, GradientWorker

        kind = GradientWorker if config.has_workers else Actor
        self._actor = kind(actor_spec, self._index, self._env, self._files.scratch / "replay")

    def rollout(self, request: RolloutRequest, weights: list[Any]) -> Rollout:
        """Play one rollout. `weights` is one reference, in a list so that Ray does not fetch it unasked."""
        actor = self._actor
        self._actor = None  # after a failure nothing more is played until `start`
        if actor is None:
            raise ray.exceptions.RayError("its process started again")
        with warnings.catch_warnings(record=True) as caught:
            rollout = actor.rollout(request, lambda: ray.get(weights[0]))
        self._actor = actor
        texts = (
            str(each.message) for each in caught if issubclass(each.category, UserWarning | RuntimeWarning)
        )
        return replace(rollout, warnings=tuple(dict.fromkeys(texts)))

    def close(self) -> None:
        """Close the envs, and remove the unpacked files."""
        self._close_env()
        if self._files:
            self._files.close()

    def _close_env(self) -> None:
        env = self._env
        self._env = None
        self._actor = None
        if env:
            env.close()
