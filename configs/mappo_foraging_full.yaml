# MAPPO on Level-Based Foraging with full sight (extra lbf), trained on its twin
algo: mappo
env: fast/foraging
eval_env: lbforaging:Foraging-8x8-2p-2f-coop-v3
steps: 2_000_000
num_envs: 100
rollout_steps: 25
core: none
activation: relu
lr: 3e-3
gae_lambda: 0.9
epochs: 4
