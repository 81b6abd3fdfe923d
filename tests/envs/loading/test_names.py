"""Names of envs, and what is said about wrong ones."""

import subprocess
import sys

import pytest

from marl_envs import InputError
from marl_envs.errors import nearest
from marl_envs.loading.catalogue import list_envs
from marl_envs.loading.names import canonical_name, load_object
from tests.envs import stubs
from tests.envs.support import one


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.parametrize("name", ["mpe/simple_spread", "mpe/simple_spread-v4", "mpe/simple_spread_v4"])
def test_a_version_is_optional(name):
    assert one(name).spec.n_agents == 3


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mpe/simple_spread-v3", "current version is 'mpe/simple_spread-v4'"),
        ("sisl/pursuit_v4", "current version is 'sisl/pursuit-v6'"),
        ("CartPole-v9", "current version is 'CartPole-v1'"),
        ("mpe/simple_sprad", "Did you mean 'mpe/simple_spread'"),
        ("simple_spread_v3", "Did you mean 'mpe/simple_spread'"),
        ("mpe2/simple_spread", "Did you mean 'mpe/simple_spread'"),
        ("Cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("games/twostep", "Did you mean 'games/two_step'"),
        ("", "Unknown env"),
        ("no_such_package:Thing-v0", "no module 'no_such_package'"),
        ("tests.envs.stubs:Unlik", "Did you mean 'Unlike'"),
        ("tests.envs.stub:Trio", "'tests.envs' is installed, but has no module 'stub'.*Did you mean 'stubs'"),
        ("tests.envs:stubs", "is a module. Name a factory in it: 'tests.envs.stubs:Name'"),
        ("warehouse.py", "'warehouse.py:Name'"),
    ],
)
def test_a_wrong_name_gets_the_right_one(name, words):
    with pytest.raises(InputError, match=words):
        one(name)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("lbforaging:Foraging-8x8-2p-2f-v3", "lbforaging", "lbf"),
        ("rware-tiny-2ag-v2", "rware", "rware"),
        ("ALE/Pong-v5", "ale_py", "atari"),
        ("MinAtar/Breakout-v1", "minatar.gym", "minatar"),
        ("gym:CartPole-v1", "gym", "gym"),
    ],
)
def test_a_missing_extra_gets_its_install_command(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        one(name)


def test_a_missing_pettingzoo_extra_gets_its_install_command():
    script = (
        "import sys; sys.modules['Box2D'] = None\n"
        "from marl_envs.team import EnvConfig, open_env\n"
        "open_env(EnvConfig('sisl/multiwalker'), 1)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "pettingzoo[sisl]"' in result.stderr


@pytest.mark.parametrize(
    ("env", "args", "words"),
    [
        ("mpe/simple_spread", {"max_cycle": 3}, "no argument 'max_cycle'.*Did you mean 'max_cycles'"),
        ("CartPole-v1", {"render_mod": None}, "no argument 'render_mod'"),
        (stubs.Stub, {"lenght": 3}, "Did you mean 'length'"),
        (stubs.Counter, {"lenght": 3}, "Did you mean 'length'"),
        (lambda size: None, {}, "'size'"),
        ("mpe/simple_spread", {"local_ratio": 7}, "refused env_args.*local_ratio"),
    ],
)
def test_bad_arguments_are_input_errors(env, args, words):
    with pytest.raises(InputError, match=words):
        one(env, args=args)


def test_an_env_that_imports_a_wrong_name_is_not_told_to_install_the_package():
    def factory():
        from gymnasium import no_such_name

        return no_such_name

    with pytest.raises(InputError, match="the installed 'gymnasium' lacks"):
        one(factory)


def test_an_instance_is_refused():
    with pytest.raises(InputError, match="not an instance of Stub"):
        one(stubs.Stub())


def test_files_of_one_name_stay_apart_and_import_their_siblings(folder):
    for place in ("north", "south"):
        (folder / place).mkdir()
        (folder / place / f"{place}_helper.py").write_text(f"NAME = '{place}'")
        (folder / place / "thing.py").write_text(f"from {place}_helper import NAME")
    assert [load_object(f"{place}/thing.py:NAME") for place in ("north", "south")] == ["north", "south"]


def test_modules_are_found_in_the_current_folder(folder):
    (folder / "my_local_mixers.py").write_text("class Mine: pass")
    assert load_object("my_local_mixers:Mine", what="mixer").__name__ == "Mine"
    with pytest.raises(InputError, match=r"no mixer named 'Other'\. It defines: Mine"):
        load_object("my_local_mixers:Other", what="mixer")


def test_a_missing_or_broken_file_is_named(folder):
    (folder / "broken.py").write_text("x = 1\n1 / 0")
    with pytest.raises(InputError, match=r"(?s)ZeroDivisionError.*broken\.py, line 2"):
        load_object("broken.py:x")
    with pytest.raises(InputError, match=r"Did you mean 'broken\.py'"):
        load_object("brokn.py:x")


def test_only_a_file_is_made_absolute(folder):
    assert canonical_name("a.py:make") == f"{folder.resolve() / 'a.py'}:make"
    assert [canonical_name(name) for name in ("gym:CartPole-v1", "a.b:C")] == ["gym:CartPole-v1", "a.b:C"]


def test_the_list_describes_every_env():
    assert {"games/two_step", "fast/simple_spread", "mpe/simple_spread"} <= dict(list_envs()).keys()
    assert all(description for _, description in list_envs())
    assert nearest("zzz", ["qmix"]) == ""


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, marl_envs.team, marl_envs.check.probe; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"gymnasium", "pettingzoo", "tensorflow", "marl", "PIL"} & set(loaded.split())
