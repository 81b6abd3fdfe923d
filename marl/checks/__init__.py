"""What a user's learner, network or mixer must get right. A check gives the fault and its remedy, or None.

`mixer` and `network` are behind `check-mixer` and `check-network`, and `learner` runs before training. They
share `common`, which checks weights and gradients, and `tracing`, which checks the Python around them.
"""
