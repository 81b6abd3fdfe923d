# Benchmark: PQN and MAPPO on simple_speaker_listener
base: {eval_every: 50_000, eval_episodes: 100, batch_splits: 1, workers: 0}
grid:
  config: [pqn_speaker_listener, mappo_speaker_listener]
seeds: [1, 2, 3]
