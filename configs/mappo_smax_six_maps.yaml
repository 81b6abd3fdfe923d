# One feed-forward MAPPO policy for six SMAX maps, on the twin, with curves on three maps that it never trains on
algo: mappo
label: mappo on six maps
env: fast/smax
tasks:
  - {map: 2s3z}
  - {map: 3s5z}
  - {map: 3s_vs_5z}
  - {map: 3s_vs_5z}  # twice, since kiting takes longest to learn
  - {map: 6h_vs_8z}
  - {map: 3m}
  - {map: 3s5z_vs_3s6z}
eval_tasks:
  8m: {map: 8m}
  5m_vs_6m: {map: 5m_vs_6m}
  smacv2_5_units: {map: smacv2_5_units}
metric: battle_won
steps: 1_600_000
eval_every: 320_000
eval_episodes: 100
num_envs: 256
rollout_steps: 16
core: none
activation: relu
layer_norm: true
agent_id: false
lr: 7e-3
gamma: 0.99
gae_lambda: 0.9
epochs: 2
minibatches: 8
batch_splits: 1
