# IPPO with the graph network on five agents. The policy then plays with a team of any size.
algo: ippo
env: games/graph_spread
network: graph
steps: 20_000
num_envs: 20
rollout_steps: 20
own_reward: 1
critic: shared
core: none
hidden_size: 32
activation: relu
lr: 5e-3
gamma: 0.9
gae_lambda: 0.7
epochs: 2
minibatches: 4
