# QMIX on simple_spread with actors on Ray (extra ray), trained on the twin and scored on PettingZoo's
algo: qmix
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 600_000
runner: ray
actors: 2
num_envs: 100
rollout_steps: 25
core: none
hidden_size: 128
layer_norm: true
batch_size: 16
steps_per_update: 150
buffer_episodes: 1000
lr: 3e-3
td_lambda: 0.5
target.tau: 0.05
