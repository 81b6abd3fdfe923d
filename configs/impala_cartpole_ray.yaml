# IMPALA on CartPole, with asynchronous actors on Ray (extra ray)
algo: impala
env: CartPole-v1
steps: 300_000
runner: ray
actors: 2
num_envs: 40
rollout_steps: 20
optimizer: {name: rmsprop}
lr: 3e-3
