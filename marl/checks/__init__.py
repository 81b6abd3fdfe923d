"""What a user's own code must get right. A check gives the fault and its remedy, or None.

`mixer` and `network` are behind `check-mixer` and `check-network`, and `learner` and `actor` run before
training. `common` checks weights and gradients, and `tracing` checks the Python around them.
"""
