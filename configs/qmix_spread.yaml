# QMIX with a GRU agent on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: qmix
env: fast/simple_spread
eval_env: mpe/simple_spread
eval_episodes: 100
steps: 3_000_000
num_envs: 200
rollout_steps: 25
layers: [128]
layer_norm: true
agent_id: false
batch_size: 16
steps_per_update: 250
buffer_episodes: 2000
lr: 3e-3
optimizer: {name: muon, matrix_factor: 3}
td_lambda: 0.5
target.tau: 0.05
obs.standardise: false
