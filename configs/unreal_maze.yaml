# UNREAL on the 7 × 7 pixel maze, with all four tasks
algo: unreal
env: games/maze
steps: 384_000
actors: 4
num_envs: 32
rollout_steps: 8
cnn: [[16, 3, 2]]
activation: elu
layer_norm: true
core_layers: 2
last_action: true
last_reward: true
gamma: 0.9
lr: 3e-3
lr_schedule: {end: 0.3}
optimizer: {name: adam}
batch_splits: 1
eval_every: 25_600
eval_episodes: 200
batch_size: 16
pixel_control: {weight: 1, n_step: 3}
reward_prediction: {batch_size: 16}
off_policy: true
