"""What trains a learner: its state, one gradient step, the optimizers, and their compilation."""
