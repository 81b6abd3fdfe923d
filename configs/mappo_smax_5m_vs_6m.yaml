# Feed-forward MAPPO on SMAX 5m_vs_6m, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: mappo
env: fast/smax
env_args: {map: 5m_vs_6m}
eval_env: jaxmarl:smax
metric: battle_won
steps: 20_000_000
eval_episodes: 100
num_envs: 256
rollout_steps: 16
core: none
activation: relu
layer_norm: true
agent_id: false
lr: 5e-3
gamma: 0.99
gae_lambda: 0.9
entropy: 0.03
epochs: 2
minibatches: 4
