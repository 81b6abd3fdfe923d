"""The code that a run names: its record, the notice before it is imported, and what is never imported."""

import json
import logging
import sys

import pytest

import marl
from marl import InputError
from marl.evaluation.scoring import evaluate
from marl.store.folder import RunFolder
from marl_envs.loading.names import load_object
from tests.runs import LINEAR, resume, train

pytestmark = pytest.mark.usefixtures("linear")

ENV = """
from tests.envs.stubs import Stub

class Mine(Stub):
    def reward(self, agent, action):
        from my_wages import WAGE
        return WAGE
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A folder with an env in two files, and a third that it does not import."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    for name, text in {"my_env.py": ENV, "my_wages.py": "WAGE = 1.0\n", "plots.py": ""}.items():
        (tmp_path / name).write_text(text)
    yield tmp_path
    for name in ("my_env", "my_wages"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", ["{}/my_env.py:Mine", "my_env:Mine"])
def test_an_edited_file_is_named_on_eval_and_resume_and_its_copy_is_kept(own, caplog, name):
    caplog.set_level(logging.INFO, "marl")
    run = train(own / "run", LINEAR, env=name.format(own), steps=20)
    assert {path.name for path in (run.path / "code/env").iterdir()} == {"my_env.py", "my_wages.py"}
    (own / "plots.py").write_text("# changed")
    run.evaluate(1)
    assert f"Importing env {name.format(own)}, which {run.path} names." in caplog.text
    assert "has been edited" not in caplog.text

    (own / "my_wages.py").write_text("WAGE = 2.0\n")
    run.evaluate(1)
    resume(run, steps=40)
    warning = f"{own / 'my_wages.py'} has been edited"
    assert caplog.text.count(warning) == 2 and RunFolder(run.path).warnings[0].startswith(warning)
    assert (run.path / "code/env/my_wages.py").read_text() == "WAGE = 1.0\n"


def test_an_edited_encoder_is_named_when_its_policy_is_loaded(own, caplog):
    file = own / "encoder.py"
    file.write_text("import keras\nclass Encoder(keras.layers.Identity): pass\n")
    run = train(own / "run", LINEAR, encoder=f"{file}:Encoder", steps=20)
    file.write_text(file.read_text() + "# changed\n")
    marl.load_policy(run)
    assert f"{file} has been edited" in caplog.text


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
