"""Step many copies of an env, in this process or in env workers."""
