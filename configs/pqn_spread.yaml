# PQN with VDN on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: pqn
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 3_000_000
num_envs: 200
lag: 1
epochs: 1
minibatches: 25
lr: 3e-3
obs.standardise: false
