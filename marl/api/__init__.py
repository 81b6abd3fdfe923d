"""The public verbs: train, resume, `Run` and `Agent`."""
