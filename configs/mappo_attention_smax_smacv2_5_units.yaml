# MAPPO with attention on SMAX smacv2_5_units, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: mappo
label: mappo with attention
env: fast/smax
env_args: {map: smacv2_5_units}
eval_env: jaxmarl:smax
metric: battle_won
steps: 1_200_000
eval_episodes: 100
num_envs: 128
rollout_steps: 16
network: attention
hidden_size: 32
core: none
activation: relu
layer_norm: true
agent_id: false
lr: 5e-3
gamma: 0.99
gae_lambda: 0.9
epochs: 2
minibatches: 4
