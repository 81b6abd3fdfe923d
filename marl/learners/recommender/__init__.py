"""`rec_dqn`: Q-learning that ranks a feed."""
