# Tic-tac-toe by self-play, in either seat (extra classic)
algo: dqn
env: classic/tictactoe
opponents: [self, noisy]
steps: 200_000
eval_every: 25_000
num_envs: 64
rollout_steps: 4
core: none
hidden_size: 128
gamma: 0.9
n_step: 1
lr: 1.5e-3
optimizer: {name: muon, matrix_factor: 3}
lr_schedule: {shape: linear, start: 1, end: 0}
epsilon: {start: 1, end: 0.2, steps: 10_000}
batch_size: 256
steps_per_update: 16
buffer_episodes: 30_000
reward: {standardise: false}
target: {every: 50}
