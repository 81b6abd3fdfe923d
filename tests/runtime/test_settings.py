"""A script's own set-up of Keras and TensorFlow neither reaches a run nor is changed by it."""

import os
import random
from contextlib import contextmanager
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from marl.kernels.compiled import on_gpu
from marl.runtime import onednn_allowed, private, start
from marl.store.folder import RunFolder
from tests.envs import stubs
from tests.runs import LINEAR, outcome, resume, train

OTHER = {"floatx": "float64", "image_data_format": "channels_first", "dtype_policy": "mixed_float16"}


@contextmanager
def scripts_settings():
    before = {name: getattr(keras.config, name)() for name in OTHER}
    try:
        for name, value in OTHER.items():
            getattr(keras.config, f"set_{name}")(value)
        tf.config.run_functions_eagerly(True)
        yield
        assert (keras.config.floatx(), keras.config.image_data_format()) == ("float64", "channels_first")
        assert keras.config.dtype_policy().name == "mixed_float16" and tf.config.functions_run_eagerly()
    finally:
        tf.config.run_functions_eagerly(False)
        for name, value in before.items():
            getattr(keras.config, f"set_{name}")(value)


def test_a_run_and_its_policy_are_the_same_under_other_keras_settings(tmp_path):
    settings = {"algo": "iql", "env": stubs.DictObs, "core": "none", "steps": 30, "eval_every": 0}
    with scripts_settings():
        run = train(tmp_path / "other", **settings)
        returns = run.evaluate(2).returns
    usual = train(tmp_path / "usual", eager=True, **settings)
    assert outcome(run) == outcome(usual) and run.metrics()[-1]["updates"] > 0
    assert np.mean(returns) == usual.metrics()[-1]["eval_return_mean"]


def test_an_agent_acts_under_other_keras_settings():
    with scripts_settings():
        agent = marl.Agent("dqn", stubs.vector(2), stubs.Stub.does, hidden_size=4)
        assert agent.act(np.zeros(2)) in range(3)
    assert {array.dtype.name for array in agent.get_weights().values()} <= {"float32", "float64", "int64"}
    assert {array.dtype.name for name, array in agent.get_weights().items() if "kernel" in name} == {
        "float32"
    }


def test_the_scripts_generators_go_on_where_they_were(tmp_path, linear):
    def draws(between):
        keras.utils.set_random_seed(123)
        draw = lambda: (random.random(), np.random.rand(), float(tf.random.uniform([])))  # noqa: E731, NPY002
        first = draw()
        between()
        return first, draw()

    plain, broken = draws(lambda: None), draws(lambda: train(tmp_path, LINEAR, steps=20).evaluate(1))
    assert plain[0] == broken[0] and plain[1][:2] == broken[1][:2] and broken[1][2] != broken[0][2]


def test_a_thread_count_that_the_script_set_stays(caplog):
    counts = {"intra": 3, "inter": 5}
    threading = SimpleNamespace(
        **{f"get_{kind}_op_parallelism_threads": lambda kind=kind: counts[kind] for kind in counts},
        **{
            f"set_{kind}_op_parallelism_threads": lambda n, kind=kind: counts.update({kind: n})
            for kind in counts
        },
    )
    start._set_threads(threading, 1)
    assert counts == {"intra": 3, "inter": 5} and "`threads` has no effect" in caplog.text


def test_another_keras_backend_is_refused_with_the_remedy(tmp_path, linear, monkeypatch):
    monkeypatch.setattr(keras.config, "backend", lambda: "jax")
    with pytest.raises(marl.InputError, match="KERAS_BACKEND=tensorflow"):
        train(tmp_path / "run", LINEAR)
    assert not (tmp_path / "run").exists()


def test_onednn_is_off_unless_the_config_or_the_users_variable_allows_it(tmp_path, linear, monkeypatch):
    name, seen = "TF_ENABLE_ONEDNN_OPTS", []
    monkeypatch.delenv(name, raising=False)
    train(tmp_path, LINEAR, steps=10, callbacks=[lambda row: seen.append(os.environ.get(name))])
    assert set(seen) == {"0"} and name not in os.environ
    with onednn_allowed(True):
        assert name not in os.environ
    monkeypatch.setenv(name, "1")
    with onednn_allowed(False):
        assert os.environ[name] == "1"


def test_the_tests_load_tensorflow_as_a_command_does():
    assert private.uses_onednn() == (os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1")


@pytest.mark.skipif(private.uses_onednn() or on_gpu(), reason="oneDNN and GPUs keep that function")
def test_a_claimed_process_builds_no_function_around_an_eager_op():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"^Incompatible shapes"):  # names no function
        tf.ones(2) + tf.ones(3)


def test_resuming_under_another_runtime_warns_and_names_what_changed(killed, caplog):
    folder = RunFolder(killed)
    began = folder.record()["runtime"]
    assert began == {
        "kernels": "numpy",
        "threads": 1,
        "onednn": private.uses_onednn(),
        "device": began["device"],
    }
    folder.note(runtime=began | {"threads": 4, "device": "GPU (T4)"})
    resume(killed)
    changes = f"threads was 4, and is 1; device was GPU (T4), and is {began['device']}."
    assert changes in caplog.text and folder.warnings[0].endswith(changes)
    assert folder.record()["runtime"]["threads"] == 4
