# A3C with an LSTM on CartPole; with runner=ray its workers run side by side
algo: a3c
env: CartPole-v1
steps: 300_000
actors: 2
num_envs: 20
rollout_steps: 20
hidden_size: 32
lr: 2e-3
