# The shortest way to a good team on simple_spread: feed-forward MAPPO on the twin
algo: mappo
env: fast/simple_spread
steps: 3_000_000
num_envs: 200
rollout_steps: 25
core: none
activation: relu
lr: 5e-3
entropy: 0.02
gae_lambda: 0.7
epochs: 2
minibatches: 8
batch_splits: 2
