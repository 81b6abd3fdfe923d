"""A user's method, under `algo` or `learner`, works wherever a built-in one does."""

import json
import shutil
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
from pydantic import PositiveFloat

import marl
from marl import InputError
from marl.algorithms import ALGORITHMS, is_centralised
from marl.learners import Config, Learner, PPOLearner, QLearner, QMIXSettings
from marl.runners.system import build_learner
from tests.cli.test_cli import cli  # noqa: F401
from tests.methods import config_and_team, few_updates
from tests.runs import TINY, checkpoints, outcome, python, resume, train
from tests.sweeps.conftest import inline  # noqa: F401
from tests.tasks import Copy

pytestmark = pytest.mark.xdist_group("few_updates")  # whose results two modules share


class FeeSettings(Config):
    fee: PositiveFloat = 1.0


class Fee(Learner):
    settings = FeeSettings

    def loss(self, batch):
        return super().loss(batch) + {"fee": self.config.fee * batch["weight"] ** 0}


class Marked(QLearner):
    def loss(self, batch):
        return super().loss(batch)


class MixedSettings(QMIXSettings):
    fee: float = 1.0


class Mixed(Learner):
    settings = MixedSettings


class Clipped(PPOLearner):
    pass


def edited_copy(algo, file, old, new):
    path = marl.copy(algo, file).path
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
    return str(path)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_learner_with_a_key_of_its_own_adds_to_any_algorithms_loss(algo):
    changed = few_updates(algo, learner=Fee, fee=3.0)
    built_in = few_updates(algo)
    assert changed.settings | {"learner": None} == built_in.settings | {"fee": 3.0}
    assert changed.metrics[0]["fee"] == pytest.approx(3)
    np.testing.assert_equal(changed.weights, built_in.weights)  # a constant has no gradient


def test_a_learner_on_a_copy_leads_to_the_copys_loss(tmp_path):
    file = edited_copy("qmix", tmp_path / "mine.py", "Loss(td_loss,", "Loss(2 * td_loss,")
    loss = few_updates("qmix", algo=file, learner=Marked).metrics[0]["loss"]
    assert loss == pytest.approx(2 * few_updates("qmix").metrics[0]["loss"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": Fee, "fe": 1}, "'fe' is not a setting of iql. Did you mean 'fee'"),
        ({"learner": Fee, "fee": -1}, "fee: must be greater than 0"),
        ({"learner": Mixed}, "extend QMIXSettings, and those of iql do not"),
        ({"learner": Clipped}, "does not go with iql"),
        ({"algo": Fee}, "is not a whole method"),
        ({"algo": Marked}, "do not say how it collects data"),
    ],
)
def test_what_does_not_fit_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build_learner(*config_and_team("iql", **settings))


def test_a_copys_own_key_is_checked_before_anything_is_written(tmp_path):
    file = edited_copy(
        "vdn", tmp_path / "mine.py", "    double_q: bool", "    fee: int = 1\n    double_q: bool"
    )
    assert config_and_team("vdn", algo=file, fee=2)[0].fee == 2
    with pytest.raises(InputError, match=r"'fe' is not a setting of .*Mine\. Did you mean 'fee'"):
        train(tmp_path / "run", algo=file, fe=2)
    assert not (tmp_path / "run").exists()


def test_a_config_reaches_a_process_that_has_not_loaded_the_file(tmp_path):
    config, _ = config_and_team("qmix", algo=str(marl.copy("qmix", tmp_path / "mine.py").path), n_step=3)
    (tmp_path / "sent").write_bytes(cloudpickle.dumps(config))
    program = "import pickle; c = pickle.load(open('sent', 'rb')); print(c.replaced(seed=1).lookahead)"
    done = python("-c", program, cwd=tmp_path)
    assert (done.stderr, done.stdout) == ("", "2\n")


@pytest.mark.parametrize(("algo", "expected"), [("mat", True), ("muzero", True), ("mappo", False)])
def test_a_copy_is_as_centralised_as_its_original(algo, expected, tmp_path):
    config, _ = config_and_team(algo, algo=str(marl.copy(algo, tmp_path / "mine.py").path))
    assert is_centralised(config) is expected


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """A run of copies of QMIX, its mixer and `comm`, whose files have since been spoilt."""
    folder = tmp_path_factory.mktemp("private")
    files = [
        marl.copy("qmix", folder / "soft_mix.py"),
        marl.copy("qmix", folder / "mixing.py", mixer=True),
        marl.copy("comm", folder / "talk.py"),
    ]
    run = train(folder / "run", algo=files[0], mixer=files[1].name, network=files[2].name)
    for file in files:
        file.path.write_text("class (\n" * 300)
    return run


def test_a_copy_trains_as_the_built_in_does(copied, tmp_path):
    assert outcome(copied) == outcome(train(tmp_path / "run", network="comm"))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "masac"])
def test_so_do_others(algo, tmp_path):
    base = {key: value for key, value in TINY.items() if key != "batch_size"}
    own = train(tmp_path / "own", base, algo=marl.copy(algo, tmp_path / "mine.py"))
    assert outcome(own) == outcome(train(tmp_path / "run", base, algo=algo))


def test_it_resumes_exactly_from_its_own_copies(copied, tmp_path):
    run = shutil.copytree(copied.path, tmp_path / "run")
    checkpoints(run)[0].unlink()
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert outcome(resume(run)) == outcome(copied)


def test_it_is_scored_collected_credited_and_exported(copied, cli):  # noqa: F811
    assert cli("eval", copied.path, "--episodes", "2", "--credit", "credit.csv")[0] == 0
    assert "q_tot" in Path("credit.csv").read_text().partition("\n")[0]
    assert copied.collect("episodes.h5", 2).episodes == 2
    for name in ("policy.onnx", "weights.npz"):
        assert b"private" not in copied.export(name).read_bytes()
    assert "private" not in Path("policy.json").read_text()
    for sample in ([], ["--sample"]):
        words = ["--episodes", "2", "--env", TINY["env"], *sample]
        assert cli("eval", "policy.onnx", *words)[:2] == cli("eval", copied.path, *words)[:2]


def test_its_status_and_report_import_nothing(copied, tmp_path):
    program = f"""
import sys
from marl.cli import app
for words in (["status", {str(copied.path)!r}], ["report", {str(copied.path)!r}, "--out", "report"]):
    app(words, standalone_mode=False)
print("tensorflow" in sys.modules)
"""
    done = python("-c", program, cwd=tmp_path)
    assert done.stdout.endswith("False\n"), done.stderr
    assert "SoftMix (centralised)" in (tmp_path / "report/report.html").read_text(encoding="utf-8")
    assert "private" not in (tmp_path / "report/curves.json").read_text()


def test_a_copy_of_muzero_is_served_with_its_search(tmp_path):
    file = marl.copy("muzero", tmp_path / "mine.py")
    settings = {
        "env": Copy,
        "steps": 4,
        "num_envs": 1,
        "eval_episodes": 1,
        "warmup_steps": 9,
        "search.simulations": 5,
    }
    run = train(tmp_path / "run", settings, algo=file, hidden_size=8)
    exported = run.export(tmp_path / "policy.onnx")
    file.path.unlink()
    for sample in (False, True):
        policies = [marl.load_policy(source, sample=sample, seed=1) for source in (run.path, exported)]
        actions = [[policy.act(seen) for seen, _ in Copy.best_play(1)] for policy in policies]
        assert actions[0] == actions[1]


def test_it_sweeps_and_starts_another_run(cli, inline):  # noqa: F811
    assert "marl-run train --algo mine.py" in cli("copy", "vdn", "--out", "mine.py")[1]
    base = TINY | {"algo": "mine.py", "steps": 10, "warmup_steps": 99, "eval_episodes": 1, "core": "none"}
    Path("s.yaml").write_text(json.dumps({"base": base, "grid": {"td_lambda": [0.3]}}))
    assert cli("sweep", "s.yaml", "--out", "sweep")[0] == 0
    (source,) = inline
    del base["core"]
    for i, start in enumerate([source, marl.Run(source).export("weights.npz")]):
        run = train(f"run{i}", base, init_from=start)
        assert "core: none" in (run.path / "config.yaml").read_text()


def test_an_agent_takes_a_file_or_a_class_and_loads_again(tmp_path):
    spaces = (gymnasium.spaces.Box(-1, 1, (3,)), gymnasium.spaces.Discrete(9))
    file = marl.copy("dqn", tmp_path / "mine.py")
    agent = marl.Agent(file, *spaces, hidden_size=8)
    agent.save(tmp_path / "saved")
    others = [marl.Agent.load(tmp_path / "saved"), marl.Agent("dqn", *spaces, hidden_size=8)]
    others.append(marl.Agent(marl.parts.LEARNERS.load(file.name), *spaces, hidden_size=8))
    for other in others:
        np.testing.assert_equal(other.get_weights(), agent.get_weights())
