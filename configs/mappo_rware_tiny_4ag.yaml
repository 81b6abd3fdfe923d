# MAPPO in the tiny warehouse with 4 robots, trained on the twin and scored on the original (extra rware)
algo: mappo
env: fast/rware
env_args: {n_agents: 4}
eval_env: rware:rware-tiny-4ag-v2
eval_env_args: {}
steps: 4_000_000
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
