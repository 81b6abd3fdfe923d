"""A plugin that spares the tests work which only pays off in long runs. The slow tests are spared nothing."""

import functools
import gc
import os
import sys

import pytest

# Their graphs pass through Grappler, as a user's do. That covers each algorithm and each back end.
OPTIMISED = ("tests/learners/test_contract.py", "tests/kernels/", "tests/update/")
# They read the messages of faults in a graph, which TensorFlow builds from each op's Python stack.
WITH_STACKS = ("tests/networks/test_failures.py", "tests/learners/test_hooks")
QUICK_XLA = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"  # JAX's too


def pytest_configure():
    os.environ.setdefault("XLA_FLAGS", QUICK_XLA)
    os.fsync = lambda file: None  # it guards against a loss of power, which no test can cause


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if "tensorflow" in sys.modules and not item.nodeid.startswith(OPTIMISED):
            _skip_grappler(patch)
        if "tensorflow" in sys.modules and not item.nodeid.startswith(WITH_STACKS):
            _skip_stacks(patch)
        return (yield)


def _skip_grappler(patch):
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    call = functools.partial(tf.raw_ops.StatefulPartitionedCall, config_proto=config.SerializeToString())
    patch.setattr(tf.raw_ops, "StatefulPartitionedCall", call)


def _skip_stacks(patch):
    from tensorflow.python.framework import ops

    patch.setattr(ops, "_create_c_op", functools.partial(ops._create_c_op, extract_traceback=False))
