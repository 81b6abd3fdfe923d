"""The choice of device, against stand-ins for TensorFlow's list of GPUs. No real GPU is used."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import config as tf_config

import marl
from marl.kernels import compiled
from marl.runtime import devices
from marl.runtime.settings import own_settings
from tests.runs import LINEAR, train


@pytest.fixture
def gpus(monkeypatch):
    """The GPUs that TensorFlow is made to see. Like one with a user's memory limit, they refuse growth."""
    seen = ["the GPU"]

    def refuse(*_):
        raise ValueError("Cannot set memory growth on device when virtual devices configured")

    for name in ("get_visible_devices", "list_physical_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: list(seen))
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda given, kind: seen.clear())
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", refuse)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": "T4"})
    return seen


def test_auto_takes_a_gpu_and_cpu_hides_it(gpus):
    devices.use_device("auto")
    assert devices.device_name() == "GPU (T4)"
    devices.use_device("cpu")
    assert devices.device_name() == "CPU"


def test_a_gpu_that_is_asked_for_and_missing_gives_the_install_command(gpus, tmp_path, linear):
    gpus.clear()
    with pytest.raises(marl.InputError, match=r'sees no GPU.*pip install "\.\[cuda\]"'):
        train(tmp_path / "run", LINEAR, device="gpu")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("visible", "warned"), [("0,1", True), ("", False), ("-1", False)])
def test_a_gpu_that_tensorflow_cannot_use_is_mentioned(gpus, monkeypatch, caplog, visible, warned):
    gpus.clear()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    devices.use_device("auto")
    assert ("and-cuda" in caplog.text) == warned


def test_determinism_comes_with_a_seed_and_goes_with_it(gpus):
    with own_settings():
        assert not tf_config.is_op_determinism_enabled()
    with own_settings(seed=1):
        assert tf_config.is_op_determinism_enabled() and 0 <= tf.random.uniform([]) < 1
    assert not tf_config.is_op_determinism_enabled()


def test_the_device_is_shown(tmp_path, linear, capsys):
    marl.train(out=tmp_path, **LINEAR | {"steps": 10})
    assert f"on the {devices.device_name()}." in capsys.readouterr().err


def test_if_direct_calls_give_outputs_in_another_order_the_ordinary_call_is_used(monkeypatch, caplog):
    direct = compiled._direct_call
    assert compiled._direct_calls_work()
    monkeypatch.setattr(
        compiled, "_direct_call", lambda concrete: lambda args: direct(concrete)(args=args)[::-1]
    )
    monkeypatch.setattr(compiled, "_direct_calls_work", compiled._direct_calls_work.__wrapped__)
    function = compiled.Compiled(lambda given: {"double": 2 * given["x"], "half": given["x"] / 2})
    assert function({"x": np.float32([4])}) == {"double": 8, "half": 2} and "no fast path" in caplog.text
