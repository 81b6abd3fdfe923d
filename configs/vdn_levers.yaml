# VDN with messages on the lever game
algo: vdn
env: games/levers
network: comm
agent_id: false
core: none
steps: 200_000
lr: 5e-4
