# Multi-agent HalfCheetah under a speed limit (extra mamujoco). Run it from the repository's root.
algo: masac
env: mamujoco/HalfCheetah-2x3
wrappers: [examples/speed_limit.py:SpeedLimit]
limits: {cost: 25}
steps: 100_000
hidden_size: 128
steps_per_update: 5
eval_episodes: 1
