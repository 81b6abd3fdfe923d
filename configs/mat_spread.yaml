# MAT on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: mat
label: mat with a state critic
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 4_500_000
num_envs: 100
agent_id: false
critic: state  # the paper's critic reads only the encoder, which is the default
lr: 3e-3
gae_lambda: 0.5
epochs: 2
minibatches: 8
