"""The programs in docs/exports.md, run as printed, each in a process that cannot import the toolkit."""

import re

import pettingzoo
import pytest

import marl
from tests.exports.test_exports import untrained
from tests.runs import ROOT, python


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder with both exports, and the trainer's returns over the two episodes."""
    folder = tmp_path_factory.mktemp("docs")
    run = untrained(folder / "run", "mpe/simple_spread", algo="qmix")
    run.export(folder / "policy")
    run.export(folder / "policy.onnx")
    env, policy, returns = pettingzoo.make("parallel", "mpe/simple_spread"), marl.load_policy(run), []
    for seed in (1, 2):
        observations, _ = env.reset(seed=seed)
        policy.reset()
        returns.append(0.0)
        while env.agents:
            observations, rewards, *_ = env.step(policy.act(observations))
            returns[-1] += sum(rewards.values())
    return folder, returns


@pytest.mark.parametrize(("used", "barred"), [("tensorflow", "onnxruntime"), ("onnxruntime", "tensorflow")])
def test_an_export_needs_only_its_own_runtime(exported, used, barred):
    folder, returns = exported
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (program,) = (block for block in blocks if f"import {used}" in block)
    bar = f"import sys; sys.modules.update(marl=None, marl_envs=None, {barred}=None)\n"
    done = python("-c", bar + program, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert [float(line) for line in done.stdout.splitlines()[-2:]] == pytest.approx(returns)
