# PQN on SMAX 2s3z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: pqn
env: fast/smax
env_args: {map: 2s3z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 800_000
eval_episodes: 100
num_envs: 128
rollout_steps: 16
agent_id: false
epochs: 1
minibatches: 8
