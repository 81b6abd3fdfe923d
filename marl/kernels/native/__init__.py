"""Our own CPU kernels: the C source, its build, and its ops with their gradients."""
