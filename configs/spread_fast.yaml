# The shortest way to a good team on simple_spread: feed-forward MAPPO on the twin
algo: mappo
env: fast/simple_spread
steps: 2_200_000
num_envs: 400
rollout_steps: 25
core: none
activation: relu
lr: 5e-3
optimizer: {name: muon, matrix_factor: 5}
gae_lambda: 0.7
entropy: 0.02
epochs: 2
minibatches: 16
batch_splits: 2
