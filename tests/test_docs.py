import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import marl
from marl.algorithms import parse_config
from marl.config.sources import override, read_config
from tests.envs import stubs

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_key_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert maker["PAGE"].read_text(encoding="utf-8") == maker["page"](), "run `make reference`"


def test_the_example_configs_are_valid(tmp_path):
    for block in blocks("configuration.md", "yaml"):
        (tmp_path / "c.yaml").write_text(block, encoding="utf-8")
        assert parse_config(override(read_config(tmp_path / "c.yaml"), {"algo": "ppo"})).model_fields_set > {
            "algo"
        }


@pytest.fixture
def own_loop(tmp_path, monkeypatch):
    """Runs the example with this number in own-loop.md, and gives its variables."""
    monkeypatch.chdir(tmp_path)

    def run(number):
        examples, names = blocks("own-loop.md", "python"), {}
        assert len(examples) == 3, "each example needs a test"
        exec(examples[number], names)
        return SimpleNamespace(**names)

    return run


def test_the_own_loop_on_cartpole_learns_and_its_saved_agent_acts_alike(own_loop, capsys):
    done = own_loop(0)
    assert capsys.readouterr().out == f"{done.agent.act(done.observation, deterministic=True)}\n"
    policy, (observation, _) = done.agent.policy(), done.env.reset(seed=1)
    for _ in range(40):  # random play lasts about 22 steps, and a constant action about 9
        observation, _, fallen, *_ = done.env.step(policy.act(observation))
        assert not fallen


def test_the_own_loop_with_named_parts_gets_a_batch_of_each(own_loop):
    actions = own_loop(1).actions
    assert {name: (array.shape, array.dtype.kind) for name, array in actions.items()} == {
        "cooling": ((8,), "b"),
        "pumps": ((8,), "i"),
        "valve": ((8,), "f"),
    }
    assert 0 <= actions["valve"].min() < actions["valve"].max() <= 100


def test_the_own_loop_with_a_team_plays_an_episode_with_a_mixer(own_loop):
    done = own_loop(2)
    assert done.terminations == dict.fromkeys(done.env.possible_agents, True)
    assert {name.partition("/")[0] for name in done.agent.get_weights()} == {"agent", "mixer", "state"}


def test_the_example_encoder_trains_and_exports_with_its_statistics(tmp_path):
    file = tmp_path / "my_encoder.py"
    file.write_text(blocks("networks.md", "python")[1], encoding="utf-8")
    run = marl.train(
        algo="a2c", env=stubs.Unlike, steps=300, lr=0.01, encoder=f"{file}:Encoder", out=tmp_path / "run"
    )
    exported = run.export(tmp_path / "policy.onnx")
    file.unlink()
    assert marl.load_policy(exported).act(stubs.Unlike().reset()[0]) == {"speaker_0": 2, "listener_0": 4}


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda p: p.name,
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\[[^]\"]+\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    for name, heading in links:
        target = page.parent / name if name else page
        assert target.exists()
        if heading:
            assert heading in anchors(target), f"{name}#{heading}"
