# IPPO in Overcooked with a copy of itself, with shaping that fades, scored without it
algo: ippo
env: fast/overcooked
env_args: {layout: coord_ring}
env_schedule:
  shaped_rewards: {start: 1, end: 0.5}
steps: 600_000
eval_episodes: 10
num_envs: 128
rollout_steps: 32
core: none
activation: relu
lr: 1.5e-3
lr_schedule: {shape: linear, start: 1, end: 0.5}
gae_lambda: 0.9
entropy: 0.02
epochs: 2
minibatches: 4
