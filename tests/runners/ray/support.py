"""Real actors in this process, in place of those on Ray."""

from collections import deque

from marl.algorithms import RECIPES
from marl.evaluation.tasks import env_config
from marl.runners.ray.actor import Actor, Worker
from marl.runners.ray.pool import Arrival
from marl.runners.ray.runner import RemoteRunner
from marl.runtime import start_tensorflow
from marl.training import planning
from marl.training.assembly import brief_of
from marl_envs.team import open_env
from tests.support import make_config


class InlineFleet:
    """Works through its orders one by one, oldest first."""

    def __init__(self, brief, folder):
        self.brief, config = brief, brief.config
        kind = Worker if config.has_workers else Actor
        self.actors = {
            i: kind(brief, i, open_env(env_config(config), brief.num_envs(i)), folder / f"actor{i}")
            for i in range(config.actors)
        }
        self.orders, self.most_orders = deque(), 0

    @property
    def working(self):
        return len(self.actors)

    @property
    def steps_on_order(self):
        return sum(order.steps for _, order, _ in self.orders)

    def with_room(self, depth):
        return [i for i in self.actors if sum(actor == i for actor, *_ in self.orders) < depth]

    def order(self, *order):
        self.orders.append(order)
        self.most_orders = max(self.most_orders, len(self.orders))

    def publish(self, weights):
        return weights

    def take(self, seconds):
        actor, order, weights = self.orders.popleft()
        return Arrival(actor, order, self.actors[actor].roll(order, lambda: weights), len(self.orders))

    def lose(self, actor):
        del self.actors[actor]
        self.orders = deque(order for order in self.orders if order[0] != actor)


def make_remote(folder, **settings):
    config = make_config(**{"hidden_size": 8, "batch_splits": 1, "runner": "ray", **settings})
    spec = planning.plan(config)
    start_tensorflow(seed=config.seed)
    system = RECIPES[config.algo].build(config, spec, folder)
    fleet = InlineFleet(brief_of(config, spec), folder)
    return RemoteRunner(config, system, fleet), fleet


def finish(runner, steps):
    while runner.step < steps:
        runner.advance()
    return runner.learning.tally.take()
