# PQN on SMAX 3s5z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: pqn
env: fast/smax
env_args: {map: 3s5z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 1_200_000
eval_episodes: 100
num_envs: 128
rollout_steps: 16
agent_id: false
epochs: 1
minibatches: 8
