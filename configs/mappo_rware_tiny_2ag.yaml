# MAPPO in the tiny warehouse, trained on the twin and scored on the original (extra rware)
algo: mappo
env: fast/rware
eval_env: rware:rware-tiny-2ag-v2
steps: 10_000_000
eval_episodes: 20
num_envs: 100
rollout_steps: 50
core: none
activation: relu
hidden_size: 128
epochs: 2
lr: 1e-3
