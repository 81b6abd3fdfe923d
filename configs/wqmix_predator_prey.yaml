# Weighted QMIX on predator-prey, where a lone attempt at a catch is punished
algo: wqmix
env: games/predator_prey
team_reward: mean
steps: 500_000
num_envs: 50
core: none
window: 8
steps_per_update: 100
target: {tau: 0.05}
epsilon: {steps: 200_000}
rollout_steps: 10
layer_norm: false
obs.standardise: false
batch_size: 32
buffer_episodes: 5000
td_lambda: 0.3
