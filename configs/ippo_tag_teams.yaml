# Predators and prey that learn against each other
algo: ippo
env: mpe/simple_tag
teams: [adversary, agent]
opponents: [self, self, past]
steps: 30_000
eval_episodes: 20
eval_every: 10_000
keep_checkpoints: all
num_envs: 20
rollout_steps: 25
core: none
activation: relu
lr: 3e-3
gae_lambda: 0.8
epochs: 4
