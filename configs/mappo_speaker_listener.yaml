# MAPPO on simple_speaker_listener, trained on the NumPy twin and scored on PettingZoo's
algo: mappo
env: fast/simple_speaker_listener
eval_env: mpe/simple_speaker_listener
steps: 800_000
num_envs: 100
rollout_steps: 25
core: none
activation: relu
lr: 3e-3
gae_lambda: 0.7
epochs: 4
