"""Every command and Python example in the README and the docs, run page by page as a reader would.

Runs are cut to a few steps and make no updates, and what asks for Ray stays in this process. Learning is
tested in tests/learners, Ray in tests/runners/ray, and the drawing of figures in tests/reports.
"""

import functools
import io
import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import pettingzoo
import pytest
from matplotlib.figure import Figure

import marl
from marl.learners import LearnerSpec
from marl.runners import reuse
from marl.runners.learning import Learning
from marl.runners.system import System
from marl.sweeps import api as sweeps
from marl.training import loop as training
from marl.training import planning
from tests import linear
from tests.cli.test_cli import cli  # noqa: F401
from tests.sweeps.conftest import inline  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Tests of their own run the examples that hold these.
ELSEWHERE = ("marl.Agent(", "import onnxruntime", "tf.saved_model.load")
STEPS = 20


def examples(page):
    """Pairs of a kind, and a command's words, a program, or a file's name and text."""
    for language, block in re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            yield "file", (named[1], block)
        if language == "python" and not any(mark in block for mark in ELSEWHERE):
            yield "python", block
        if language == "sh":
            lines = block.replace("\\\n", " ").splitlines()
            yield from (
                ("command", shlex.split(line, comments=True)[1:])
                for line in lines
                if line.startswith("marl-run ")
            )


def shortened(words):
    less = {"--episodes": "2", "--steps": str(2 * STEPS)}
    words = [less.get(before, word) for before, word in zip(["", *words], words, strict=False)]
    return words + ["--episodes", "2"] * (words[0] in ("eval", "compare") and "--episodes" not in words)


@functools.cache
def blank_picture(kind, save=Figure.savefig):
    save(Figure((1, 1)), file := io.BytesIO(), format=kind)
    return file.getvalue()


def save_blank(figure, where, format=None, **_):
    if hasattr(where, "write"):
        where.write(blank_picture(format))
    else:
        Path(where).write_bytes(blank_picture(format or Path(where).suffix[1:]))


def stand_in(config, team, folder):
    network = functools.partial(linear.LinearNetwork, config, team)
    learner = linear.Linear(LearnerSpec(team, config, network))
    return nullcontext(System(linear.NumPyUpdater(learner), network(), learner.actor, learner.source(folder)))


def cheap_sweep(*given, run=sweeps.run_sweep):
    """On this machine. Its settings are checked with their own algorithms, and run with a stand-in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reuse, "lent_system", stand_in)
        return run(*given[:3])


@pytest.fixture(scope="module")
def checked():
    """The `check-` commands that have passed. They write nothing, so a second page need not repeat one."""
    return set()


@pytest.fixture(scope="module")
def brief():
    plan = planning.plan

    def short_plan(config):
        config = config.replaced(steps=STEPS, eval_episodes=1, runner="local", ray_address=None)
        config = config.replaced(actors=1 if config.has_workers else None)
        if (config.eval_env or "").startswith("jaxmarl:"):
            config = config.replaced(eval_env=None)  # JAX compiles for half a minute
        if not config.dataset:
            config = config.replaced(num_envs=2, rollout_steps=5, workers=0)
        return plan(config)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "plan", short_plan)
        patch.setattr(Learning, "due", lambda *_: lambda: None)
        patch.setattr(Learning, "owed", lambda *_: 0)
        patch.setattr(sweeps, "run_sweep", cheap_sweep)
        patch.setattr(Figure, "savefig", save_blank)
        patch.setattr(training, "wandb_logger", lambda *_: nullcontext([]))
        yield


@pytest.fixture(scope="module")
def earlier(brief, tmp_path_factory):
    """What pages take for granted: runs of QMIX on simple_spread."""
    folder = tmp_path_factory.mktemp("earlier")
    for seed, name in enumerate(("runs/a", "runs/mine")):
        marl.train(algo="qmix", env="mpe/simple_spread", seed=seed, out=folder / name, progress=False)
    shutil.copytree(folder / "runs/a", folder / "runs/sweep/a")
    return folder


@pytest.mark.xdist_group("manual")
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_a_page_runs(page, earlier, checked, tmp_path, cli, inline):  # noqa: F811
    text = page.read_text(encoding="utf-8")
    for folder in ("examples", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for run in earlier.glob("runs/*"):
        if not re.search(rf'(--out |out=")runs/{run.name}\b', text):
            shutil.copytree(run, tmp_path / "runs" / run.name)
    names = {"__name__": "example", "marl": marl, "env": pettingzoo.make("parallel", "mpe/simple_spread")}
    for kind, example in examples(page):
        if kind == "file":
            Path(example[0]).write_text(example[1], encoding="utf-8")
        elif kind == "python":
            exec(example, names)
        elif tuple(example) not in checked:
            status, output, errors = cli(*shortened(example))
            undecided = example[0] == "compare" and status == 1 and "Page: " in output  # by two episodes
            assert status == 0 or undecided, f"marl-run {shlex.join(example)}\n{output}{errors}"
            if example[0].startswith("check-"):
                checked.add(tuple(example))


def test_no_command_hides_in_a_block_without_a_language():
    for page in PAGES:
        blocks = re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        assert not [block for language, block in blocks if not language and block.startswith("marl-run ")]
