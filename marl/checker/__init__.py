"""`check-network`: try a network alone, on made-up inputs."""
