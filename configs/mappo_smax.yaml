# MAPPO with attention for any SMAX map, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
# Where marines are outnumbered, as in 10m_vs_11m, also set critic_args.alone=0.1.
algo: mappo
label: mappo with attention
env: fast/smax
env_args: {map: 3s5z_vs_3s6z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 1_000_000
eval_every: 200_000
eval_episodes: 200
num_envs: 128
rollout_steps: 16
stagger_steps: 60
network: attention
critic: pooled
hidden_size: 32
core: none
activation: relu
layer_norm: true
lr: 5e-3
optimizer: {name: muon, matrix_factor: 4}
gamma: 0.99
gae_lambda: 0.9
entropy: 0.015
entropy_end: 0
epochs: 1
minibatches: 8
