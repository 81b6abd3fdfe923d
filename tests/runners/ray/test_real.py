"""With a real Ray, each time in a network namespace of its own."""

import re
import shutil
import subprocess
import sys

import pytest

import marl
from tests.runners.ray.isolation import isolated, namespace, survivors
from tests.runs import checkpoints, status
from tests.sweeps.support import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals and reads /proc")
slow = pytest.mark.slow

COMMAND = [sys.executable, "-m", "marl"]
TRAIN = [
    "train",
    "--algo",
    "impala",
    "--env",
    "tests.runners.ray.parts:Slow",
    "--out",
    "run",
    "--set",
    "runner=ray",
]
TRAIN += ["--set", "core=none", "--set", "eval_every=0", "--set", "lr=0.005"]


@slow
@pytest.mark.parametrize("name", ["lost_node", "faults", "passed_objects", "pool", "edited_code", "sweep"])
def test_scenario(name, tmp_path):
    with isolated(
        [sys.executable, "-m", "tests.runners.ray.scenarios", name], tmp_path / "home", cwd=tmp_path
    ) as process:
        try:
            assert process.wait(900) == 0
        finally:
            process.kill()
    assert survivors(tmp_path / "home") == []


@slow
def test_a_driver_that_is_stopped_and_killed_leaves_nothing_and_resumes(tmp_path):
    home, run = tmp_path / "home", tmp_path / "run"
    with isolated([*COMMAND, *TRAIN, "--steps", 3000], home, cwd=tmp_path) as process:
        wait_for(lambda: checkpoints(run))
        process.terminate()
    assert (process.returncode, status(run), survivors(home)) == (143, "interrupted", [])
    stopped_at = checkpoints(run)[0]
    with isolated([*COMMAND, "resume", "run"], home, cwd=tmp_path) as process:
        wait_for(lambda: checkpoints(run)[0] != stopped_at)
        process.kill()
    assert (status(run), survivors(home)) == ("running", [])
    assert isolated([*COMMAND, "resume", "run"], home, cwd=tmp_path).wait() == 0
    steps = [row["step"] for row in marl.Run(run).metrics() if "policy_lag" in row]
    assert steps == sorted(set(steps)) and steps[-1] == 3000
    assert marl.Run(run).evaluate(12).return_mean == 6


@slow
def test_a_ray_that_a_run_starts_uses_loopback_alone(tmp_path):
    if not (namespace() and shutil.which("strace")):
        pytest.skip("needs a network namespace and strace")
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,bind", "--output=trace"]
    command = [*trace, *COMMAND, *TRAIN, "--steps", 100, "--set", "actors=1"]
    process = isolated(command, tmp_path / "home", guarded=False, cwd=tmp_path, stdout=subprocess.PIPE)
    assert process.communicate()[0].startswith("Greedy team return") and process.returncode == 0
    addresses = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"', (tmp_path / "trace").read_text())
    assert addresses and set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
