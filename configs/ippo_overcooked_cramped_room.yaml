# IPPO in Overcooked's cramped room, with shaping that fades, scored without it (extra jaxmarl)
algo: ippo
env: jaxmarl:overcooked
env_args: {layout: cramped_room}
env_schedule:
  shaped_rewards: {start: 1, end: 0, steps: 500_000}
steps: 1_000_000
eval_episodes: 10
num_envs: 128
rollout_steps: 32
core: none
activation: relu
lr: 2e-3
gae_lambda: 0.9
entropy: 0.05
epochs: 2
minibatches: 8
