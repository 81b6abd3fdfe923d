# Recurrent QMIX on SMAX 6h_vs_8z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: qmix
env: fast/smax
env_args: {map: 6h_vs_8z}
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
