# Goes on from a run of mappo_smax on other teams of marines, given as init_from with init_only: agent (extra jaxmarl)
# With 27 agents the policy's gradient is weak, so the critic and the entropy bonus get little say in the actor.
algo: mappo
label: mappo with attention
env: fast/smax
env_args: {map: 27m_vs_30m}
eval_env: jaxmarl:smax
metric: battle_won
steps: 120_000
eval_every: 60_000
eval_episodes: 100
num_envs: 48
rollout_steps: 16
stagger_steps: 40
critic: pooled
critic_head_start: 20_000
value_weight: 0.03
lr: 3e-3
optimizer: {name: muon, matrix_factor: 4}
gamma: 0.995
gae_lambda: 0.9
entropy: 0.001
entropy_end: 0
epochs: 1
minibatches: 3
