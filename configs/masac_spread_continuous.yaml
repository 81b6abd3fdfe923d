# MASAC on simple_spread with continuous actions, trained on the NumPy twin and scored on PettingZoo's
algo: masac
env: fast/simple_spread
env_args: {continuous_actions: true}
eval_env: mpe/simple_spread
steps: 800_000
hidden_size: 128
n_step: 5
target_entropy: -2
