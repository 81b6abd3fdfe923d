# MAVEN against QMIX on the multi-step matrix game, whose best return is 13.
# Run it from the folder above this one.
base:
  env: games/multi_step
  team_reward: mean
  steps: 24000
  num_envs: 40
  rollout_steps: 5
  steps_per_update: 20
  buffer_episodes: 1000
  epsilon: {steps: 1000}
  eval_episodes: 2 # greedy play is the same in every episode
  batch_splits: 1
  workers: 0
grid:
  algo: [qmix, examples/maven.py]
seeds: [1, 2, 3, 4, 5]
