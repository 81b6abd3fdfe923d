# Recurrent PQN on SMAX 3s_vs_5z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: pqn
env: fast/smax
env_args: {map: 3s_vs_5z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 3_500_000
eval_episodes: 100
num_envs: 64
rollout_steps: 32
core: gru
hidden_size: 64
agent_id: false
epochs: 1
minibatches: 8
epsilon.steps: 200_000
