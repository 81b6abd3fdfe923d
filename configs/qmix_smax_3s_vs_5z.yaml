# Recurrent QMIX on SMAX 3s_vs_5z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: qmix
env: fast/smax
env_args: {map: 3s_vs_5z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 1_800_000
eval_episodes: 100
num_envs: 64
rollout_steps: 16
batch_size: 8
steps_per_update: 400
buffer_episodes: 1000
