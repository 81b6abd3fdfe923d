# Asynchronous n-step Q-learning on CartPole; with runner=ray its workers run side by side
algo: async_dqn
env: CartPole-v1
steps: 300_000
actors: 2
num_envs: 20
rollout_steps: 20
n_step: 20
gamma: 0.995
layer_norm: true
dueling: true
lr: 3e-3
target: {tau: 0.1}
epsilon: {end: 0.2}
