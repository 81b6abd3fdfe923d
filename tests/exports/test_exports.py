"""An export acts as its run does, in every form that a network can take."""

import json
import shutil
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from marl import InputError, RunError
from marl.algorithms import parse_config
from marl.api.runs import named
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.evaluation.scoring import evaluate
from marl.exports import description, onnx_model
from marl.networks import weights
from marl.runners.system import build_network
from marl.store import archive
from marl.store.folder import RunFolder
from marl.training import planning
from tests.fixtures.parts import Charged, follow
from tests.runs import ROOT, UNEVEN, contents, flip, python
from tests.support import make_config
from tests.training.parts import Uneven

FORMS = {
    "stacked lstm, unlike groups": {
        **{"env": "Unlike", "algo": "vdn", "core": "lstm", "core_layers": 2, "sharing": "groups"},
        **{"last_action": True, "last_reward": True, "dueling": True, "obs.standardise": True},
    },
    "cnn, masks": {"env": "DictObs", "algo": "qmix", "layer_norm": True, "activation": "gelu"},
    "dict actions, unshared": {"env": "DictActions", "algo": "ippo", "sharing": "none", "last_action": True},
    "box, batch norm": {"env": "BoxActions", "algo": "mappo", "encoder": "normed", "obs.clip": 0.5},
    "branches": {"env": "MultiDiscreteActions", "algo": "iql", "core": "none", "activation": "silu"},
    "one agent": {"env": "SoloGymnasium", "algo": "dqn"},
    "a decoder's loop": {"env": "DictActions", "algo": "mat", "activation": "gelu"},
    "turns": {"env": "Turns", "algo": "maa2c", "activation": "selu"},
}


def normed():
    return keras.Sequential(
        [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    )


class Special(keras.layers.Layer):
    def call(self, x):
        return tf.math.bessel_i0e(x)  # ONNX has no such op


def untrained(path, env, **settings):
    """A run folder whose every variable, running statistics included, is random."""
    settings |= {"env": env if {":", "/"} & set(env) else f"tests.envs.stubs:{env}", "hidden_size": 8}
    config = parse_config(override(Document({}), named(settings)))
    (config, spec), folder, rng = planning.plan(config), RunFolder(path), np.random.default_rng(0)
    folder.create(config, spec)
    arrays = weights.read(weights.named_variables({"agent": build_network(config, spec)}))
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            arrays[name] = rng.uniform(0.5 if "variance" in name else -1, 1, array.shape)
    archive.write_weights(folder.checkpoints / "step-000000000001.npz", arrays)
    return marl.Run(path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"algo": "qmix", "last_action": True, "layer_norm": False, "obs.scale": 10, "obs.clip": 99}
    return untrained(tmp_path_factory.mktemp("run"), UNEVEN, **settings)


@pytest.fixture(scope="module")
def exports(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return {"savedmodel": run.export(folder / "saved"), "onnx": run.export(folder / "p.onnx")}


def play(policy, env, alone=False):
    """The actions of two episodes."""
    taken = []
    for seed in (1, 2):
        observations, infos = env.reset(seed=seed)
        policy.reset()
        while env.agents:
            asked = [{agent: observations[agent]} for agent in env.agents[::-1]] if alone else [observations]
            taken.append({k: int(v) for part in asked for k, v in policy.act(part, infos).items()})
            observations, _, _, _, infos = env.step(taken[-1])
    return taken


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_network_exports(tmp_path, form):
    settings = FORMS[form] | ({"encoder": normed} if "encoder" in FORMS[form] else {})
    run = untrained(tmp_path / "run", **settings)
    paths = [run.export(tmp_path / kind, kind) for kind in ("savedmodel", "onnx")]
    expected = [run.evaluate(6, sample=sample).returns for sample in (False, True)]
    env = {"env": RunFolder(run.path).config().env}
    shutil.rmtree(run.path)
    for path in paths:
        assert "normed" not in (path / "policy.json").read_text()
        np.testing.assert_allclose(evaluate(path, 6, settings=env).returns, expected[0], atol=1e-4)
    np.testing.assert_allclose(
        evaluate(paths[1], 6, sample=True, settings=env).returns, expected[1], atol=1e-4
    )


def test_an_export_gives_the_trainers_actions_and_each_agent_can_act_alone(run, exports):
    expected = play(marl.load_policy(run), Uneven())
    assert len({action for step in expected for action in step.values()}) > 1
    for path in exports.values():
        policy = marl.load_policy(path)
        assert play(policy, Uneven()) == expected == play(policy, Uneven(), alone=True)


def test_onnx_evaluates_in_a_fresh_process_without_tensorflow(run, exports, tmp_path):
    alone = shutil.copy(exports["onnx"], tmp_path / "alone.onnx")  # it does not need the JSON beside it
    script = (
        "import atexit, sys; from marl.cli import main; "
        "atexit.register(lambda: print({'tensorflow', 'keras'} & set(sys.modules), file=sys.stderr)); main()"
    )
    done = python("-c", script, "eval", alone, "--env", UNEVEN, "--episodes", 2, "--json")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "set()")
    assert json.loads(done.stdout)["returns"] == list(run.evaluate(2).returns)


def test_the_description_lists_what_the_files_take_and_give(exports):
    described = json.loads(exports["onnx"].with_suffix(".json").read_text())
    assert described == json.loads((exports["savedmodel"] / "policy.json").read_text())
    assert set(described["inputs"]) == {"obs", "legal", "last_actions", "agent", "memory"}
    assert set(described["outputs"]) == {"scores", "actions", "next_memory"}
    assert all(entry["meaning"] for side in ("inputs", "outputs") for entry in described[side].values())
    rows = {k: np.ones([50, *v["shape"][1:]], v["dtype"]) for k, v in described["inputs"].items()}
    assert onnx_model.load(exports["onnx"]).call("step", rows)["next_memory"].shape == (50, 8)


OWN_CODE = """
from marl.networks import Network
from tests.envs.stubs import Stub
import keras

def make(api_key):
    return Stub()

class Net(Network):
    def __init__(self, spec):
        super().__init__(spec)
        self.dense = keras.layers.Dense(4)

    def call(self, inputs, training=False):
        return self.dense(inputs.obs)
"""


def test_an_export_holds_neither_the_envs_arguments_nor_a_path(tmp_path):
    own = tmp_path / "own.py"
    own.write_text(OWN_CODE)
    env = {"env": f"{own}:make", "env_args": {"api_key": "hunter2"}}
    run = untrained(tmp_path / "run", algo="iql", network=f"{own}:Net", **env)
    paths = [run.export(tmp_path / "out" / name) for name in ("saved", "p.onnx", "w.npz")]
    for file in (file for file in (tmp_path / "out").rglob("*") if file.is_file()):
        assert not any(secret in file.read_bytes() for secret in (b"hunter2", bytes(tmp_path), bytes(ROOT)))
    with pytest.raises(InputError, match="does not name its env"):
        evaluate(paths[1], 2)
    assert evaluate(paths[1], 2, settings=env).returns == run.evaluate(2).returns


@pytest.mark.parametrize(
    ("settings", "named_env"),
    [
        ({}, "fast/simple_spread"),
        ({"env_args": {"N": 2}}, None),
        ({"env_args": {"N": 2}, "eval_env": "mpe/simple_spread", "eval_env_args": {}}, "mpe/simple_spread"),
        ({"team": "agent_0", "opponents": "/runs/theirs"}, None),
    ],
)
def test_an_export_names_only_a_registered_env_that_needs_nothing_else(settings, named_env):
    config = make_config(algo="iql", env="fast/simple_spread", **settings)
    assert description._settings(config).get("env") == named_env


@pytest.mark.parametrize("name", ["savedmodel", "policy.onnx"])
def test_an_export_of_format_3_plays_its_best(name):
    assert evaluate(ROOT / "tests/fixtures/exports/v3" / name, 2).returns == (16, 16)


def test_a_stored_correction_acts_as_it_did():
    policy = marl.load_policy(ROOT / "tests/fixtures/exports/v3/correction.onnx", baseline=follow)
    actions = policy.act(*Charged(continuous=True).reset(seed=0))
    np.testing.assert_allclose(np.ravel(list(actions.values())), [0.117579, 0.473869, 0.17581], atol=1e-5)


def test_an_export_that_differs_from_the_trainer_is_not_written(run, tmp_path, monkeypatch):
    write = onnx_model.write

    def forgetful(network, *others):
        with monkeypatch.context() as patch:
            step = network.step
            patch.setattr(network, "step", lambda rows: step(rows | {"memory": rows["memory"] * 0.9}))
            write(network, *others)

    monkeypatch.setattr(onnx_model, "write", forgetful)
    with pytest.raises(RunError, match="differs from the trainer's"):
        run.export(tmp_path / "new/policy.onnx")
    assert not list(tmp_path.iterdir())


def test_an_op_that_onnx_lacks_is_named(tmp_path):
    run = untrained(tmp_path / "run", "Stub", algo="iql", core="none", encoder=Special)
    with pytest.raises(RunError, match=r"BesselI0e.*--format savedmodel"):
        run.export(tmp_path / "policy.onnx")
    assert list(tmp_path.iterdir()) == [run.path]


@pytest.mark.parametrize(
    ("out", "kind", "message"),
    [
        ("taken", "savedmodel", "never overwritten"),
        ("taken/notes.onnx", None, "notes.json exists"),
        ("taken/notes.json/policy", None, "not a writable folder"),
        ("new", "onxx", "Did you mean"),
        ("new.onnx", "savedmodel", "does not suit"),
    ],
)
def test_a_bad_destination_is_refused(run, tmp_path, out, kind, message):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.json").write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        run.export(tmp_path / out, kind)
    assert contents(tmp_path) == before


def test_a_missing_extra_gives_its_install_command(run, exports, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for attempt in (lambda: run.export(tmp_path / "p.onnx"), lambda: marl.load_policy(exports["onnx"])):
        with pytest.raises(InputError, match=r"pip install onnxruntime\n.*\[onnx\]"):
            attempt()


def test_what_is_no_policy_is_refused(run, exports, tmp_path):
    (tmp_path / "short.onnx").write_bytes(exports["onnx"].read_bytes()[:900])
    flip(next(shutil.copytree(exports["savedmodel"], tmp_path / "flipped").glob("variables/*.data*")), 0.2)
    (shutil.copytree(exports["savedmodel"], tmp_path / "later") / "policy.json").write_text(
        '{"format_version": 99}'
    )
    run.export(tmp_path / "weights.npz")
    cases = {"short.onnx": "damaged", "flipped": "damaged", "later": "Upgrade", "weights.npz": "init_from"}
    for name, message in (cases | {"absent": "no policy", ".": "not a run folder"}).items():
        with pytest.raises(InputError, match=message):
            marl.load_policy(tmp_path / name)
    with pytest.raises(InputError, match="no other checkpoint"):
        marl.load_policy(exports["onnx"], checkpoint="best")
