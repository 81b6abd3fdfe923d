"""Sources of experience for the learner: queues, replay and datasets. NumPy and HDF5 only."""
