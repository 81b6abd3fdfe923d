# QMIX with EPyMARL's default settings, on simple_spread
algo: qmix
env: mpe/simple_spread
steps: 2_050_000
eval_every: 50_000
eval_episodes: 100

# EPyMARL makes one update after each episode, from the 32nd on. For another env, put its episode length for 25.
num_envs: 1
rollout_steps: 25
steps_per_update: 25
warmup_steps: 800

core: none
layers: 2
hidden_size: 64
activation: relu
layer_norm: false
agent_id: true
last_action: false
obs: {standardise: false}
mixer_args: {embed: 32, hypernet: 64}

batch_size: 32
window: episode
buffer_episodes: 5000
gamma: 0.99
td_lambda: 0
double_q: true
reward: {standardise: true}
target: {every: 200, tau: 1}
lr: 5e-4
lr_schedule: {shape: constant}
optimizer: {name: adam, epsilon: 1e-8}
grad_clip: 10
epsilon: {start: 1, end: 0.05, steps: 50_000}
