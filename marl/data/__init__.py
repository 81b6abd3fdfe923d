"""Where experience waits for the learner. NumPy and HDF5 only."""
