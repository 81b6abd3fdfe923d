# HAPPO on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: happo
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 8_000_000
num_envs: 400
core: none
activation: relu
lr: 8e-3
gae_lambda: 0.3
epochs: 2
minibatches: 16
entropy: 0.08 # with much less, each agent soon keeps to one landmark
