"""JaxMARL's envs as batched envs, under the names `jaxmarl:ID`. Importing this loads JAX and JaxMARL."""

from __future__ import annotations

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import jax

from marl_envs.batched import BatchedEnv
from marl_envs.errors import InputError, nearest

# Importing JaxMARL starts JAX, which would take most of a GPU's memory from TensorFlow.
if not jax.config.jax_platforms:  # the variable JAX_PLATFORMS sets it
    jax.config.update("jax_platforms", "cpu")
# The import also sets both streams back to the process's own, and then prints.
with redirect_stdout(io.StringIO()), redirect_stderr(sys.stderr), patch("sys.__stdout__", sys.stdout):
    import jaxmarl


def batched_class(env_id: str) -> type[BatchedEnv]:
    """Create the batched env class for a JaxMARL id, or for "smax"."""
    from marl_envs.adapters.jaxmarl.env import JaxMarlEnv

    known = ["smax", *jaxmarl.registered_envs]
    if env_id not in known:
        raise InputError(
            f"JaxMARL has no env '{env_id}'.{nearest(env_id, known)}\nIt has: {', '.join(known)}."
        )
    return type(env_id, (JaxMarlEnv,), {"env_id": env_id})
