# PQN on simple_speaker_listener, trained on the NumPy twin and scored on PettingZoo's
algo: pqn
env: fast/simple_speaker_listener
eval_env: mpe/simple_speaker_listener
steps: 800_000
num_envs: 100
mixer: qmix # with vdn the two did not learn to talk
obs: {standardise: true}
epochs: 2
minibatches: 16
lr: 3e-3
epsilon: {steps: 400_000}
