"""Many runs from one file: a grid or a search, over seeds. Only its jobs load TensorFlow."""
