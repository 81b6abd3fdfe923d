# QMIX on Level-Based Foraging with partial sight (extra lbf), trained on its twin
algo: qmix
env: fast/foraging
env_args: {sight: 2}
eval_env: lbforaging:Foraging-2s-8x8-2p-2f-coop-v3
eval_env_args: {}
eval_episodes: 100
steps: 1_200_000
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
