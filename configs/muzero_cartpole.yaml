# MuZero on CartPole
algo: muzero
env: CartPole-v1
steps: 50_000
rollout_steps: 4
segment_steps: 100
steps_per_update: 12
eval_every: 10_000
eval_episodes: 10
