# Fictitious co-play in Overcooked. Give `partners`: early, middle and last checkpoints of several self-play runs
algo: ippo
env: fast/overcooked
env_args: {layout: coord_ring}
env_schedule:
  shaped_rewards: {start: 1, end: 0}
steps: 2_400_000
eval_episodes: 32
num_envs: 256
rollout_steps: 32
core: none
activation: relu
lr: 1.5e-3
optimizer: {name: muon, matrix_factor: 4}
gae_lambda: 0.9
entropy: 0.02
epochs: 2
minibatches: 8
