# Feed-forward MAPPO on SMAX 10m_vs_11m, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: mappo
env: fast/smax
env_args: {map: 10m_vs_11m}
eval_env: jaxmarl:smax
metric: battle_won
steps: 7_000_000
eval_episodes: 100
num_envs: 256
rollout_steps: 16
core: none
activation: relu
layer_norm: true
agent_id: false
lr: 4e-3
gamma: 1
gae_lambda: 0.95
entropy: 0.02
epochs: 2
minibatches: 4
