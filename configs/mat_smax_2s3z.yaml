# MAT on SMAX 2s3z, trained on the twin and scored on JaxMARL's env (extra jaxmarl)
algo: mat
label: mat with a state critic
env: fast/smax
env_args: {map: 2s3z}
eval_env: jaxmarl:smax
metric: battle_won
steps: 500_000
eval_episodes: 100
num_envs: 128
rollout_steps: 16
agent_id: false
critic: state  # the paper's critic reads only the encoder, which is the default
lr: 4e-3
gamma: 0.99
gae_lambda: 0.9
epochs: 2
minibatches: 4
