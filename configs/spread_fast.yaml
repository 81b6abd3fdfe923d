# The shortest way to a good team on simple_spread: PQN on the twin, which collects while it learns
algo: pqn
env: fast/simple_spread
steps: 3_000_000
num_envs: 200
lag: 1
epochs: 1
minibatches: 25
lr: 3e-3
obs.standardise: false
