# Goes on from a run of ippo_overcooked_self_play, given as init_from, with a partner that is partly random
algo: ippo
env: fast/overcooked
env_args: {layout: coord_ring}
env_schedule:
  shaped_rewards: {start: 1, end: 0}
partners: [noisy]
steps: 500_000
eval_episodes: 10
num_envs: 128
rollout_steps: 32
core: none
activation: relu
lr: 1.5e-3
lr_schedule: {shape: linear, start: 1, end: 0}
gae_lambda: 0.9
entropy: 0.04
critic_head_start: 0
epochs: 2
minibatches: 4
