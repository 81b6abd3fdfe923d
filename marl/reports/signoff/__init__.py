"""The pages that `compare` and `eval --trace` write, for readers who do not know reinforcement learning."""
