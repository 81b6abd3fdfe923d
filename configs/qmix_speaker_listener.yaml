# QMIX on simple_speaker_listener, trained on the NumPy twin and scored on PettingZoo's
algo: qmix
env: fast/simple_speaker_listener
eval_env: mpe/simple_speaker_listener
steps: 800_000
num_envs: 100
rollout_steps: 25
core: none
steps_per_update: 100
obs: {standardise: true}
lr: 3e-3
layer_norm: false
target.tau: 0.02
batch_size: 32
buffer_episodes: 5000
td_lambda: 0.3
