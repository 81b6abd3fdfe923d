# The shortest way to win SMAX 2s3z: feed-forward MAPPO on the twin, which needs no extra
algo: mappo
env: fast/smax
env_args: {map: 2s3z}
metric: battle_won
steps: 180_000
num_envs: 128
rollout_steps: 16
core: none
activation: relu
layer_norm: true
agent_id: false
lr: 5e-3
optimizer: {name: muon, matrix_factor: 4}
gamma: 0.99
gae_lambda: 0.9
epochs: 2
minibatches: 8
batch_splits: 2
