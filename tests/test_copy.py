"""`marl-run copy`: each copy stands on the public modules alone, and learns as its original does."""

import ast
import subprocess
import sys

import numpy as np
import pytest

import marl
from marl import InputError
from marl.algorithms import ALGORITHMS
from marl.api.copies import copy_examples
from marl.copying.method import SHARED
from marl.parts import MIXERS, NETWORKS
from tests.methods import few_updates
from tests.runs import ROOT, python

pytestmark = pytest.mark.xdist_group("few_updates")  # whose results two modules share

PUBLIC = {"marl", "marl_envs", "marl_envs.games"}
PUBLIC |= {f"marl.{name}" for name in ("agents", "learners", "mixers", "networks", "ops")}
PARTS = [("network", name) for name in NETWORKS.built_in] + [("mixer", name) for name in MIXERS.built_in]


def private_imports(file):
    """The modules of ours that a file imports, and that are not public."""
    found = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {entry.name for entry in node.names}
        elif isinstance(node, ast.ImportFrom):
            found.add("marl." * node.level + (node.module or ""))
            if node.module == "marl":
                found |= {f"marl.{entry.name}" for entry in node.names if entry.name not in marl.__all__}
    return {name for name in found if name.startswith("marl")} - PUBLIC


def assert_same(own, built_in):
    assert own.metrics == built_in.metrics
    assert own.settings == built_in.settings
    np.testing.assert_equal(own.weights, built_in.weights)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_algorithms_copy_is_public_holds_its_loss_and_learns_alike(algo, tmp_path):
    file = marl.copy(algo, tmp_path / "mine.py").path
    assert private_imports(file) == set()
    assert "    def loss(" in file.read_text(encoding="utf-8")
    assert_same(few_updates(algo, algo=str(file)), few_updates(algo))


@pytest.mark.parametrize(("key", "name"), PARTS)
def test_a_parts_copy_is_public_and_learns_alike(key, name, tmp_path):
    written = marl.copy(name, tmp_path / "mine.py", mixer=key == "mixer")
    assert written.key == key and private_imports(written.path) == set()
    env = {"attention": "fast/smax", "graph": "games/graph_spread"}.get(name)  # with entities, or a graph
    own = few_updates("qmix", env=env, **{key: written.name})
    built_in = few_updates("qmix", env=env, **{key: name})
    own.settings[key] = name
    assert_same(own, built_in)


def test_the_built_in_methods_import_only_public_modules_and_their_own():
    folder = ROOT / "marl/learners"
    for file in folder.rglob("*.py"):
        names = file.relative_to(folder).with_suffix("").parts
        if names != ("__init__",) and f"marl.learners.{names[0]}" not in SHARED:
            own = ("marl.learners.settings.", f"marl.learners.{names[0]}.")
            assert [name for name in private_imports(file) if not name.startswith(own)] == [], file


def test_every_copy_passes_ruff_and_is_made_without_tensorflow(tmp_path):
    program = f"""
import sys, marl
for name in {[*ALGORITHMS, *NETWORKS.built_in]}:
    marl.copy(name, f"my_{{name}}.py")
for name in {list(MIXERS.built_in)}:
    marl.copy(name, f"mixers/{{name}}.py", mixer=True)
print("tensorflow" in sys.modules)
"""
    done = python("-c", program, cwd=tmp_path)
    assert (done.stderr, done.stdout) == ("", "False\n")
    for command in (["check"], ["format", "--diff"]):
        words = [sys.executable, "-m", "ruff", *command, "--no-cache", "--config", "pyproject.toml", tmp_path]
        done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_a_copy_reads_from_settings_to_losses_and_keeps_its_comments(tmp_path):
    text = marl.copy("mat", tmp_path / "my mat-2.py").path.read_text(encoding="utf-8")
    classes = [statement.name for statement in ast.parse(text).body if isinstance(statement, ast.ClassDef)]
    assert classes[:2] == ["PPOSettings", "MATSettings"] and classes[-2:] == ["MATLearner", "MyMat2"]
    assert "# what each agent did, beside what it saw" in text
    assert "#     ratio  = π(a | o) / π_old(a | o)" in text


@pytest.mark.parametrize(
    ("stem", "name"), [("2", "My2"), ("loss", "MyLoss"), ("none", "MyNone"), ("é", "My")]
)
def test_the_class_has_a_free_name_whatever_the_file_is_called(stem, name, tmp_path):
    assert marl.copy("VDN", tmp_path / f"{stem}.py").name.endswith(f".py:{name}")


@pytest.mark.parametrize(
    ("name", "out", "mixer", "message"),
    [
        ("qmix", "kept.py", False, "never overwritten"),
        ("qmix", "mine.txt", False, "must end in .py"),
        ("qmx", "mine.py", False, "Did you mean 'qmix'"),
        ("ppo", "mine.py", True, "no built-in mixer 'ppo'"),
    ],
)
def test_a_refusal_writes_nothing(name, out, mixer, message, tmp_path):
    (tmp_path / "kept.py").write_text("kept")
    with pytest.raises(InputError, match=message):
        marl.copy(name, tmp_path / out, mixer=mixer)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept.py": "kept"}


def test_the_examples_are_copied_whole_and_overwrite_nothing(tmp_path):
    copy_examples(tmp_path)
    for name in ("examples/plants/chargers.py", "examples/maven.yaml", "benchmarks/curves.json"):
        assert (tmp_path / name).read_bytes() == (ROOT / name).read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        copy_examples(tmp_path)
