# PQN on SMAX 6h_vs_8z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: pqn
env: fast/smax
env_args: {map: 6h_vs_8z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 600_000
eval_episodes: 100
num_envs: 128
rollout_steps: 16
agent_id: false
epochs: 1
minibatches: 8
