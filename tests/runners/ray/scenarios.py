"""Programs on a real Ray. `isolated` runs `python -m tests.runners.ray.scenarios NAME` in an empty folder."""

import logging
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import marl
from marl.reports.sources import read_sources
from marl.store.folder import RunFolder
from marl.sweeps.api import run_sweep
from tests.runs import checkpoints, outcome, status
from tests.sweeps.support import wait_for

SMALL = {"hidden_size": 32, "core": "none", "lr": 0.005, "eval_every": 0, "progress": False}
FILES = {
    "task/env.py": """
import json, time
from pathlib import Path
from tests.tasks import Copy

class Mine(Copy):
    def step(self, rows, actions):
        from helpers import wages

        time.sleep(0.002)
        step = super().step(rows, actions)
        step.rewards *= wages.FACTOR * json.loads(Path(__file__).with_name("pay.json").read_text())
        sent = all("marl-node-" in str(path) for path in (__file__, wages.__file__, Path.cwd()))
        step.metrics = {i: {"sent": float(sent)} for i in range(len(rows))}
        return step
""",
    "task/helpers/wages.py": "FACTOR = 2",
    "task/pay.json": "0.5",
    "mixer.py": Path(__file__).parents[3].joinpath("examples/my_mixer.py").read_text(),
}
OWN = {
    "algo": "qmix",
    "env": "task/env.py:Mine",
    "mixer": "mixer.py:WeightedSum",
    "ray_files": "task/pay.json",
}


class Warnings(logging.Handler, list):
    __hash__ = object.__hash__

    def emit(self, record):
        self.append(record.getMessage())
        print(self[-1], file=sys.stderr)


def warnings():
    logging.getLogger("marl").addHandler(found := Warnings())
    return found


@contextmanager
def two_nodes(head_cpus=1):
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    small = {"num_gpus": 0, "object_store_memory": 80_000_000}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    head = small | {"num_cpus": head_cpus, "include_dashboard": False, "_system_config": quick}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        yield cluster, cluster.add_node(num_cpus=1, **small)
    finally:
        cluster.shutdown()


def lost_node():
    with two_nodes() as (cluster, node):
        said, nodes = warnings(), [node]

        def remove(row):
            if row["step"] >= 300 and nodes:
                cluster.remove_node(nodes.pop(), allow_graceful=False)

        settings = SMALL | OWN | {"runner": "ray", "ray_address": cluster.address, "steps": 2000}
        run = marl.train(out="run", callbacks=[remove], **settings)
        assert not ray.is_initialized()
    rows = [row for row in run.metrics() if "policy_lag" in row]
    assert (rows[0]["actors"], rows[-1]["actors"], rows[-1]["step"]) == (2, 1, 2000)
    assert {row["info_sent"] for row in rows if "info_sent" in row} == {1}
    assert any("its node was lost" in line for line in said)
    assert status(run) == "finished" and run.evaluate(12).return_mean == 6


def faults():
    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False)  # a program's own Ray is kept
    said = warnings()
    settings = SMALL | {
        "algo": "ppo",
        "runner": "ray",
        "steps": 1000,
        "env": "tests.runners.ray.parts:Faulty",
    }
    with pytest.raises(marl.EnvError, match=r"(?s)Traceback.*parts.py.*ValueError: the belt snapped"):
        marl.train(out="always", **settings)
    assert status("always") == "failed"

    def wait_for_it(row):
        time.sleep(3 * (row.get("actors") == 1))

    for name, crash in (("raised", False), ("crashed", True)):
        said.clear()
        fault = {"crash": crash, "once": str(Path(f"{name}-fault").absolute())}
        run = marl.train(out=name, env_args=fault, callbacks=[wait_for_it], log_every=10, **settings)
        assert ("died" if crash else "the belt snapped") in said[-2] and "back at work" in said[-1]
        assert run.metrics()[-2]["actors"] == 2 and run.evaluate(12).return_mean == 6
    assert ray.is_initialized()
    deadline = time.monotonic() + 30
    while ray.available_resources().get("CPU") != 2:
        assert time.monotonic() < deadline, "an actor is left"
        time.sleep(0.2)


def passed_objects():
    """A class of the running script reaches workers, and a synchronous run repeats."""
    from tests.tasks import Copy

    class Local(Copy):
        pass

    settings = SMALL | {"runner": "ray", "steps": 1000, "env": Local}
    assert marl.train(algo="a3c", out="a3c", actors=2, **settings).evaluate(12).return_mean == 6
    assert outcome_without_depth(marl.train(algo="ppo", out="a", **settings)) == outcome_without_depth(
        marl.train(algo="ppo", out="b", **settings)
    )


def pool():
    """An actor seats a stored run, a rule and the run's past."""
    settings = SMALL | {"algo": "ippo", "env": "tests.runners.others:Echo", "steps": 200}
    other = marl.train(out="other", **settings)
    opponents = [other, "past", "tests.runners.others:two"]
    run = marl.train(out="run", runner="ray", actors=1, opponents=opponents, **settings)
    last = [row for row in run.metrics() if "return_mean" in row][-1]
    assert status(run) == "finished" and last["actors"] == 1
    assert 0 < last["return_mean"] <= 2 * last["length_mean"]  # one seat's pay, and not both


def edited_code():
    """Actors play the run's copy of an env that was edited, and their warnings reach the run."""
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    on_an_actor = (
        "import sys, warnings\nif 'marl.runners.ray.actor' in sys.modules: warnings.warn('Far off.')"
    )
    Path("task/helpers/wages.py").write_text(f"FACTOR = 2\n{on_an_actor}")
    run = marl.train(out="run", **SMALL | OWN | {"runner": "ray", "actors": 1, "steps": 100, "workers": 0})
    assert "Far off." in RunFolder(run).warnings
    Path("task/helpers/wages.py").write_text("raise SystemError")
    Path("task/env.py").unlink()
    assert status(marl.resume("run", steps=200, progress=False)) == "finished"


def outcome_without_depth(run):
    rows, arrays = outcome(run)
    return [{key: value for key, value in row.items() if key != "queue_depth"} for row in rows], arrays


def sweep():
    """Its first run loses its node, and still ends as it does on this machine."""
    base = {key: value for key, value in (SMALL | OWN).items() if key != "progress"}
    base |= {"steps": 3000, "num_envs": 1, "checkpoint_every": 300, "eval_every": 1000}
    Path("sweep.yaml").write_text(f"base: {base}\nseeds: [1]\n")
    with two_nodes(head_cpus=0) as (cluster, node):
        command = ["sweep", "sweep.yaml", "--out", "there", "--ray-address", cluster.address]
        with subprocess.Popen([sys.executable, "-m", "marl", *command]) as process:
            try:
                wait_for(lambda: checkpoints("there/seed=1"))
                cluster.remove_node(node, allow_graceful=False)
                cluster.add_node(num_cpus=1, num_gpus=0, object_store_memory=80_000_000)
                assert process.wait(300) == 0
            finally:
                process.kill()
    run_sweep("sweep.yaml", "here")
    log = Path("there/seed=1.log").read_text()
    assert "was lost" in log and "Resuming" in log
    (rows, arrays), (own_rows, own_arrays) = outcome("there/seed=1"), outcome("here/seed=1")
    assert arrays == own_arrays and {row.pop("info_sent") for row in rows if "info_sent" in row} == {1}
    assert [row["updates"] for row in rows] == [row["updates"] for row in own_rows]
    assert Path("there/seed=1/config.yaml").read_text() == Path("here/seed=1/config.yaml").read_text()
    assert read_sources([Path("there")])
    assert marl.resume("there/seed=1", steps=3100, progress=False).metrics()[-1]["step"] == 3100


if __name__ == "__main__":
    globals()[sys.argv[1]]()
