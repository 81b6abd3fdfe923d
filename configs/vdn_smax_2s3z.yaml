# Recurrent VDN on SMAX 2s3z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: vdn
env: fast/smax
env_args: {map: 2s3z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 700_000
eval_episodes: 100
num_envs: 64
rollout_steps: 16
agent_id: false
batch_size: 8
steps_per_update: 300
buffer_episodes: 1000
lr: 3e-3
epsilon.steps: 100_000
