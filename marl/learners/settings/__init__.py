"""The keys and defaults of each built-in method. They need no TensorFlow, so a config error comes quickly."""
