"""Real actors in this process, in place of those on Ray."""

from collections import deque

from marl.evaluation.tasks import env_config
from marl.runners.ray.actor import Actor, GradientWorker
from marl.runners.ray.pool import Arrival
from marl.runners.ray.runner import RemoteRunner
from marl.runners.system import build_system
from marl.runtime import start_tensorflow
from marl.training import planning
from marl.training.assembly import actor_spec_of
from marl_envs.team import open_env
from tests.support import make_config


class InlinePool:
    """Works through its requests one by one, oldest first."""

    def __init__(self, actor_spec, folder):
        self.actor_spec, config = actor_spec, actor_spec.config
        kind = GradientWorker if config.has_workers else Actor
        self.actors = {
            i: kind(actor_spec, i, open_env(env_config(config), actor_spec.num_envs(i)), folder / f"actor{i}")
            for i in range(config.actors)
        }
        self.requests, self.most_requests = deque(), 0

    @property
    def working(self):
        return len(self.actors)

    @property
    def steps_requested(self):
        return sum(request.steps for _, request, _ in self.requests)

    def with_room(self, depth):
        return [i for i in self.actors if sum(actor == i for actor, *_ in self.requests) < depth]

    def request(self, *request):
        self.requests.append(request)
        self.most_requests = max(self.most_requests, len(self.requests))

    def publish(self, weights):
        return weights

    def take(self, seconds):
        actor, request, weights = self.requests.popleft()
        return Arrival(
            actor, request, self.actors[actor].rollout(request, lambda: weights), len(self.requests)
        )

    def lose(self, actor):
        del self.actors[actor]
        self.requests = deque(request for request in self.requests if request[0] != actor)


def make_remote(folder, **settings):
    config = make_config(**{"hidden_size": 8, "batch_splits": 1, "runner": "ray", **settings})
    config, spec = planning.plan(config)
    start_tensorflow(seed=config.seed)
    system = build_system(config, spec, folder)
    pool = InlinePool(actor_spec_of(config, spec), folder)
    return RemoteRunner(config, system, pool), pool


def finish(runner, steps):
    while runner.step < steps:
        runner.advance()
    return runner.learning.tally.take()
