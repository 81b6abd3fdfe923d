# MASAC on HalfCheetah with two agents of three joints each (extra mamujoco)
algo: masac
env: mamujoco/HalfCheetah-2x3
steps: 200_000
hidden_size: 128
steps_per_update: 5
eval_episodes: 2
