"""An ONNX policy runs where nothing but NumPy and onnxruntime is installed."""

import json

import numpy as np
import pytest
from gymnasium import spaces

import marl
from tests.runs import python

PROGRAM = """
import sys
import marl

policy = marl.load_policy(sys.argv[1])
print([int(a) for a in policy.act({f"zone_{i}": [i / 2, 1 - i] for i in range(5)}).values()])
"""
ONLY = """
import sys

class Only:
    def find_spec(self, name, path, target=None):
        allowed = {"marl", "marl_envs", "numpy", "onnxruntime", *sys.stdlib_module_names}
        if name.partition(".")[0] not in allowed and not name.startswith("_"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Only())
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """An Agent's export, and the actions that it takes in PROGRAM."""
    readings = spaces.Box(np.float32([0, -np.inf]), np.float32([60, 5]))
    agent = marl.Agent("dqn", readings, spaces.Discrete(9), agents=["zone_0", "zone_1"], agent_id=False)
    actions = [
        agent.act({"zone_0": np.array([i / 2, 1 - i])}, deterministic=True)["zone_0"] for i in range(5)
    ]
    return agent.export(tmp_path_factory.mktemp("serving") / "policy.onnx"), actions


def test_it_plays_a_larger_team_and_imports_nothing_else(exported):
    done = python("-c", ONLY + PROGRAM, exported[0])
    assert (done.stderr, json.loads(done.stdout)) == ("", exported[1])


@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("marl.load_policy(sys.argv[1], sample=True)", "with: pip install ."),
        (
            "from marl_envs.codec.images import ImageFormat\n"
            "ImageFormat({'high': 255, 'shape': [8, 8, 3]}, [4, 4], False)",
            "with: pip install pillow",
        ),
    ],
)
def test_what_needs_more_names_the_command_at_load(exported, program, command):
    done = python("-c", f"{ONLY}import marl\n{program}", exported[0])
    assert "InputError" in done.stderr and done.stderr.strip().endswith(command)


def test_its_description_has_the_observations_bounds(exported):
    assert json.loads(exported[0].with_suffix(".json").read_text())["observation_bounds"] == [
        {"agents": ["zone_0", "zone_1"], "boxes": {"obs": {"low": [0, None], "high": [60, 5]}}}
    ]
