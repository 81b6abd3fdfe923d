# COMA on simple_spread, trained on the NumPy twin and scored on PettingZoo's
algo: coma
env: fast/simple_spread
eval_env: mpe/simple_spread
steps: 600_000
num_envs: 20
rollout_steps: 25
core: none
