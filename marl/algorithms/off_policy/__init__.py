"""Actor-critics that learn action values from replay: DDPG, TD3 and SAC, and their forms for teams."""
