# QPLEX on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: qplex
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 600_000
num_envs: 50
core: none
hidden_size: 128
layer_norm: true
batch_size: 16
steps_per_update: 100
buffer_episodes: 1000
lr: 3e-3
td_lambda: 0.5
target.tau: 0.05
rollout_steps: 10
obs.standardise: false
