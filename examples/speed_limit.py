"""A cost of 1 for each step in which a MuJoCo robot is too fast, as in Safety-Gymnasium's velocity tasks."""

import marl_envs


class SpeedLimit(marl_envs.Wrapper):
    def __init__(self, env, speed=3.227):
        super().__init__(env)
        self.speed = speed

    def step(self, rows, actions):
        step = super().step(rows, actions)
        for at, row in enumerate(rows):
            speed = abs(self.own_infos(row)["agent_0"]["x_velocity"])
            step.metrics.setdefault(at, {})["cost"] = float(speed > self.speed)
        return step
