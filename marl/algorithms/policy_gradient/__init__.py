"""On-policy policy gradients: PPO, HAPPO, MAT, A2C, COMA, A3C and IMPALA."""
