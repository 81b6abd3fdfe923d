# PQN in Overcooked's cramped room, with shaping that fades, scored without it (extra jaxmarl)
algo: pqn
env: jaxmarl:overcooked
env_args: {layout: cramped_room}
env_schedule:
  shaped_rewards: {start: 1, end: 0, steps: 800_000}
steps: 1_500_000
eval_episodes: 10
num_envs: 64
rollout_steps: 16
hidden_size: 64
lr: 1e-3
epochs: 1
minibatches: 4
