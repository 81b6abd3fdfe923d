# Benchmark: PQN and MAPPO on simple_speaker_listener
base: {steps: 4_000_000, eval_every: 200_000, eval_episodes: 500, batch_splits: 1, workers: 0}
grid:
  config: [pqn_speaker_listener, mappo_speaker_listener]
seeds: [1, 2, 3]
