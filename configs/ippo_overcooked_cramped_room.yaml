# IPPO in Overcooked's cramped room, with shaping that fades, scored without it (extra jaxmarl)
algo: ippo
env: jaxmarl:overcooked
env_args: {layout: cramped_room}
env_schedule:
  shaped_rewards: {start: 1, end: 0, steps: 1_000_000}
steps: 2_000_000
eval_episodes: 10
num_envs: 64
rollout_steps: 50
core: none
lr: 1e-3
