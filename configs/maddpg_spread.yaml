# MADDPG on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: maddpg
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 1_000_000
hidden_size: 128
n_step: 5
