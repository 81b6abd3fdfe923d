# HAPPO on HalfCheetah with two agents of three joints each (extra mamujoco)
algo: happo
env: mamujoco/HalfCheetah-2x3
steps: 800_000
eval_episodes: 2
num_envs: 16
rollout_steps: 64
core: none
lr: 1e-3
gamma: 0.98
gae_lambda: 0.9
entropy: 0
epochs: 4
minibatches: 4
