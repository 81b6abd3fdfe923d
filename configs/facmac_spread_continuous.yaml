# FACMAC on simple_spread with continuous actions, trained on the NumPy twin and scored on PettingZoo's
algo: facmac
env: fast/simple_spread
env_args: {continuous_actions: true}
eval_env: mpe/simple_spread
steps: 600_000
n_step: 5
