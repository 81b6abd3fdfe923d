import gc

from hypothesis import settings

from marl.runtime import start_tensorflow

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("repeatable")


def pytest_configure():
    # Before any test module imports it, so that the tests run with the thread counts of a real run.
    start_tensorflow(threads=1)
    gc.freeze()  # tracing makes many objects, and each full collection would walk all of TensorFlow's
    gc.set_threshold(20_000)
