# QMIX on SMAX 2s3z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: qmix
env: fast/smax
env_args: {map: 2s3z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 1_000_000
