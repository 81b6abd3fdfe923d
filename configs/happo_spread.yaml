# HAPPO on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: happo
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 3_000_000
num_envs: 200
core: none
activation: relu
layer_norm: true
lr: 3e-3
gae_lambda: 0.5
epochs: 2
minibatches: 8
entropy: 0.15 # with less, each agent soon keeps to one landmark
