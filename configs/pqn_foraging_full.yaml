# PQN with VDN on Level-Based Foraging with full sight (extra lbf), trained on its twin
algo: pqn
env: fast/foraging
eval_env: lbforaging:Foraging-8x8-2p-2f-coop-v3
steps: 8_000_000
num_envs: 200
obs: {standardise: true}
epochs: 1
minibatches: 16
lr: 3e-3
td_lambda: 0.6
epsilon: {steps: 2_400_000}
