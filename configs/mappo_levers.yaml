# MAPPO with messages on the lever game
algo: mappo
env: games/levers
network: comm
agent_id: false
core: none
steps: 200_000
num_envs: 20
rollout_steps: 50
epochs: 8
lr: 7e-4
