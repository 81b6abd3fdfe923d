"""The code that a run names: its record, the notice before it is imported, and what is never imported."""

import json
import logging
import sys
from types import SimpleNamespace

import pytest

import marl
from marl import InputError
from marl.config.yaml_file import Document
from marl.evaluation.scoring import evaluate, evaluate_rival
from marl.runners.ray.bundle import CodeBundle
from marl.store.code import read_code, run_code
from marl.store.folder import RunFolder
from marl.store.passed import source_of_object
from marl.sweeps.api import dry_run
from marl.sweeps.folder import SweepFolder
from marl.sweeps.schedule import Scheduler
from marl.sweeps.spec import Sweep
from marl.training.continuation import check_same_settings
from marl.training.progress import ProgressView
from marl.training.signals import StopRequest
from marl_envs.loading.imports import own_files
from marl_envs.loading.names import load_object
from tests.runs import LINEAR, resume, train

pytestmark = pytest.mark.usefixtures("linear")

ENV = """
from pathlib import Path
from tests.envs.stubs import Stub

class Mine(Stub):
    def reward(self, agent, action):
        from my_wages import WAGE
        return WAGE * float(Path(__file__).with_name("factor.txt").read_text())
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A folder with an env in two files, its data, and a file that it does not import."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    files = {"my_env.py": ENV, "my_wages.py": "WAGE = 1.0\n", "factor.txt": "3", "plots.py": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    yield tmp_path
    for name in ("my_env", "my_wages"):
        sys.modules.pop(name, None)


def returns(run, after=-1):
    """The returns of training and evaluation. An episode pays ten wages, times the number in a data file."""
    rows = [row for row in run.metrics() if row["step"] > after]
    return {row[key] for row in rows for key in ("return_mean", "eval_return_mean") if key in row}


def hashes(run):
    return RunFolder(run).record()["code"]


@pytest.mark.parametrize(("name", "workers"), [("{}/my_env.py:Mine", 1), ("my_env:Mine", 0)])
def test_a_run_goes_on_with_its_copy_after_an_edit_or_a_move(own, caplog, name, workers):
    caplog.set_level(logging.INFO, "marl")
    run = train(own / "run", LINEAR, env=name.format(own), steps=20, workers=workers)
    assert set(hashes(run)["env"]) >= {"my_env.py", "my_wages.py"} and "plots.py" not in hashes(run)["env"]
    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    (own / "my_env.py").rename(own / "moved.py")
    assert returns(resume(run, steps=40)) == {30}
    assert (
        run.evaluate(1).return_mean == evaluate_rival("random", run.path, 1, 0, "final", {}).return_mean == 30
    )
    assert f"Importing env {name.format(own)}, which {run.path} names." in caplog.text
    said = " ".join(RunFolder(run.path).warnings)
    assert f"{own / 'my_wages.py'} has been edited, so the run's own copy" in said
    assert f"{own / 'my_env.py'} is gone" in said


def test_a_flag_takes_the_edit_and_the_run_is_then_neither_version(own):
    settings = LINEAR | {"env": f"{own}/my_env.py:Mine", "steps": 20}
    run = train(own / "run", settings)
    first = hashes(run)
    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    mended = train(own / "mended", settings)
    assert returns(mended) == {60}, "this process has imported the first version"
    assert returns(resume(run, steps=40, take_edits=True), after=20) == {60}
    assert first != hashes(run) != hashes(mended) != first
    assert (run.path / "code/before-step-20/env/my_wages.py").read_text() == "WAGE = 1.0\n"
    assert any(text.startswith("From step 20 on") for text in RunFolder(run.path).warnings)
    (own / "my_wages.py").write_text("WAGE = 5.0\n")
    assert returns(resume(run, steps=60), after=20) == {60}


def test_an_edit_during_a_run_reaches_the_next_run_and_not_that_one(own):
    settings = LINEAR | {"env": f"{own}/my_env.py:Mine", "steps": 20}
    run = train(own / "a", settings, callbacks=[lambda _: (own / "my_wages.py").write_text("WAGE = 2.0\n")])
    assert returns(run) == {30} and returns(train(own / "b", settings)) == {60}


def test_a_run_of_format_1_goes_on_with_its_copy_too(own):
    folder = RunFolder(train(own / "run", LINEAR, env=f"{own}/my_env.py:Mine", steps=20))
    kept = ("status", "team_reward", "state_source", "versions", "env_spec", "last_config_key", "code")
    record = {key: folder.record()[key] for key in kept}
    folder.record_file.write_text(json.dumps(record | {"format_version": 1}))
    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    assert returns(resume(folder.path, steps=40)) == {30}
    assert (folder.record()["created_in_format"], folder.record()["summed"]) == (1, {"cost": 20})


def test_a_damaged_copy_is_refused_unless_its_original_is_whole(own):
    run = train(own / "run", LINEAR, env=f"{own}/my_env.py:Mine", steps=20)
    (run.path / "code/env/my_wages.py").write_text("WAGE = 7.0\n")
    assert returns(resume(run, steps=30)) == {30}
    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    with pytest.raises(InputError, match="--take-edits"):
        resume(run, steps=40)


def test_an_opponents_rule_is_part_of_the_code(own):
    (own / "rule.py").write_text("from my_wages import WAGE\ndef act(observation): return 0\n")
    code = read_code(SimpleNamespace(env="CartPole-v1", opponents=f"{own}/rule.py:act"))
    assert {key: set(files) for key, files in code.items()} == {"opponents": {"rule.py", "my_wages.py"}}


def test_each_way_of_importing_is_followed(own):
    files = {
        "main.py": "import numpy, marl, json\nfrom pkg import a\nregister(entry_point='entry:Env')\n"
        "def later(name): return importlib.import_module(f'maps.{name}')\n",
        "pkg/__init__.py": "",
        "pkg/a.py": "from . import b\nfrom .deep.c import *\n",
        "pkg/b.py": "not python (",
        "pkg/deep/c.py": "",
        "entry.py": "",
        "maps/small.py": "",
    }
    for name, text in (files | {"pkg/unused.py": ""}).items():
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        (own / name).write_text(text)
    assert own_files(f"{own}/main.py:Env") == {name: own / name for name in files}


def test_a_scripts_class_is_known_by_what_it_uses_and_not_by_the_rest(own):
    script = (
        "import my_wages\nbuilt = {seed}\nseed = {seed}\nBETA = {beta}\n"
        "def bonus(): return {sign}BETA * my_wages.WAGE\n"
        "class Mine:\n    built = {seed}\n"
        "    def reward(self):\n        Mine.built += 1\n        return self.seed + bonus()\n"
    )

    def source(name, seed=1, beta=0.5, sign=""):
        (own / name).write_text(script.format(seed=seed, beta=beta, sign=sign))
        return source_of_object(load_object(f"{own / name}:Mine"))

    assert source("a.py") == source("b.py", seed=2)
    assert source("c.py", beta=0.6) != source("a.py") != source("d.py", sign="-")
    assert "my_wages" in source("a.py")[1]


@pytest.mark.parametrize("form", ["[1, {}]", "dict(a=({},))", "np.arange(2000) == 1000 + {}"])
def test_a_scripts_tables_and_default_arguments_are_part_of_its_code_and_its_logs_are_not(own, form):
    script = (
        "import numpy as np\nTABLE = {table}\nSIGN = {sign}\nLOG = [{seed}]\n"
        "def mine(k=SIGN):\n    LOG.append(k)\n    return TABLE\n"
    )

    def source(name, entry=1, sign=1, seed=1):
        (own / name).write_text(script.format(table=form.format(entry), sign=sign, seed=seed))
        return source_of_object(load_object(f"{own / name}:mine"))

    assert source("a.py") == source("b.py", seed=2)
    assert source("c.py", entry=-1) != source("a.py") != source("d.py", sign=-1)


def test_a_policy_is_built_from_the_runs_copy_of_its_encoder(own, caplog):
    file = own / "encoder.py"
    file.write_text("import keras\nclass Encoder(keras.layers.Identity): pass\n")
    run = train(own / "run", LINEAR, encoder=f"{file}:Encoder", steps=20)
    file.write_text("raise SystemError")
    with run_code(run.path, RunFolder(run).config()):
        assert load_object(f"{file}:Encoder").__name__ == "Encoder"
    with pytest.raises(InputError, match="SystemError"):
        load_object(f"{file}:Encoder")
    caplog.clear()
    marl.load_policy(run)
    assert f"{file} has been edited" in caplog.text


def test_a_requeued_command_is_checked_against_the_runs_copy_of_its_learner(own, monkeypatch):
    monkeypatch.chdir(own)
    file = own / "mine.py"
    file.write_text("from marl.learners import Learner\nclass Mine(Learner): pass\n")
    settings = {"algo": "iql", "env": "games/two_step", "learner": "mine.py:Mine", "core": "none", "steps": 4}
    run = marl.train(out=own / "run", progress=False, **settings)
    file.unlink()
    check_same_settings(Document(settings), RunFolder(run))
    with pytest.raises(InputError, match="has steps 4"):
        check_same_settings(Document(settings | {"steps": 5}), RunFolder(run))


def test_a_cluster_is_sent_the_runs_copy(own):
    run = train(own / "run", LINEAR, env=f"{own}/my_env.py:Mine", steps=20)
    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    (own / "my_env.py").unlink()
    config = RunFolder(run).config()
    with run_code(run.path, config):
        sent = CodeBundle.pack(config.model_dump(), []).files
        here = CodeBundle.for_this_machine().own
    assert sent[str(own / "my_wages.py")] == b"WAGE = 1.0\n" and sent[str(own / "my_env.py")] == ENV.encode()
    assert run.path / "code/env/my_wages.py" in [copy.path for copy in here]


def test_a_sweep_refuses_to_add_to_runs_whose_code_was_edited(own):
    base = {"algo": "vdn", "env": f"{own}/my_env.py:Mine"}
    folder = SweepFolder(own / "sweep")
    (cell,) = folder.place([({}, Sweep({"base": base, "seeds": [1]}).points[0].settings(1))])
    folder.save()
    train(folder.run(cell).path, LINEAR, env=base["env"], steps=20)
    assert "finished" in dry_run({"base": base, "seeds": [1]}, folder.path)
    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    with pytest.raises(InputError, match=r"my_wages\.py has been edited since the run"):
        marl.sweep({"base": base, "seeds": [1]}, out=folder.path)

    (new,) = folder.place([({}, cell.config | {"seed": 2})])  # as if the sweep were still under way
    scheduler = Scheduler(folder, 1, None, ProgressView(False), StopRequest())
    scheduler.run([new])
    assert "has been edited" in scheduler.failures[new.path]


def test_a_run_that_names_the_standard_library_is_refused_before_the_call(finished, tmp_path):
    config = finished / "config.yaml"
    text = config.read_text().replace("tests.training.parts:Uneven", "os:mkdir")
    config.write_text(text.replace("\nenv_args: {}", f"\nenv_args: {{path: {tmp_path / 'made'}}}"))
    for attempt in (lambda: evaluate(finished, 1), lambda: resume(finished, steps=500)):
        with pytest.raises(InputError, match="standard library"):
            attempt()
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "name",
    [
        "shutil:rmtree",
        "marl.files:os.mkdir",
        "marl.files:Path",
        "marl.files:Path.mkdir",
        f"{json.__file__}:load",
    ],
)
def test_no_way_of_naming_the_standard_library_loads_it(name):
    with pytest.raises(InputError, match="standard library"):
        load_object(name)


def test_a_partial_or_a_cached_factory_of_the_users_is_not_taken_for_it(own):
    (own / "made.py").write_text(
        "import functools\nfrom tests.envs.stubs import Stub\nshort = functools.partial(Stub, 2)\n"
        "@functools.cache\ndef cached(): return Stub(3)\n"
    )
    assert [load_object(f"{own}/made.py:{name}")().length for name in ("short", "cached")] == [2, 3]


def test_loading_an_export_imports_nothing_that_it_names(own, unbroken):
    (own / "trap.py").write_text("raise SystemError('imported')")
    export = unbroken.run.export(own / "policy")
    described = json.loads((export / "policy.json").read_text())
    described["settings"] |= dict.fromkeys(("env", "eval_env", "encoder"), f"{own}/trap.py:Trap")
    (export / "policy.json").write_text(json.dumps(described))
    assert marl.load_policy(export).agents == ("agent_0", "agent_1")
    with pytest.raises(InputError, match="SystemError: imported"):
        evaluate(export, 1)
