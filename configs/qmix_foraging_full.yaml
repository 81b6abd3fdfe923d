# QMIX with a GRU agent on Level-Based Foraging with full sight (extra lbf), trained on its twin
algo: qmix
env: fast/foraging
eval_env: lbforaging:Foraging-8x8-2p-2f-coop-v3
steps: 2_000_000
num_envs: 100
rollout_steps: 20
steps_per_update: 250
td_lambda: 0.6
target: {tau: 0.05}
priorities: {alpha: 0.6}
epsilon: {steps: 400_000}
last_action: true
obs: {standardise: true}
layer_norm: false
batch_size: 32
buffer_episodes: 5000
