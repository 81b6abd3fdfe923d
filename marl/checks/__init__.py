"""What a user's learner, network or mixer must get right, tried before training."""
