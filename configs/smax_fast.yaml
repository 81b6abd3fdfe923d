# The shortest way to win SMAX 2s3z: feed-forward MAPPO on the twin, which needs no extra
algo: mappo
env: fast/smax
env_args: {map: 2s3z}
metric: battle_won
steps: 350_000
num_envs: 128
rollout_steps: 16
core: none
activation: relu
lr: 5e-3
gae_lambda: 0.8
epochs: 2
minibatches: 4
batch_splits: 2
