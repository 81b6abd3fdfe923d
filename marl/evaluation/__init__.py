"""Playing a trained team: scores, datasets, videos and `Policy`."""
