# Benchmark: IPPO and PQN in Overcooked's cramped room
base: {eval_episodes: 10, batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [ippo_overcooked_cramped_room, pqn_overcooked_cramped_room]
seeds: [1, 2, 3]
