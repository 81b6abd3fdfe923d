# MAPPO in the tiny warehouse with 2 robots, trained on the twin and scored on the original (extra rware)
algo: mappo
env: fast/rware
eval_env: rware:rware-tiny-2ag-v2
steps: 6_000_000
eval_episodes: 20
num_envs: 128
rollout_steps: 32
own_reward: 0.7
core: none
activation: relu
layer_norm: true
agent_id: false
lr: 3e-3
epochs: 2
minibatches: 4
