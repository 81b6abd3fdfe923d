"""PPO, A2C, A3C and IMPALA."""
