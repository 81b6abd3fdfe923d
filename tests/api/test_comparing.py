"""`compare`, on a plant whose numbers can be worked out."""

import csv
import html
import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import marl
from marl.config.scenarios import read_scenarios
from marl.config.yaml_file import value_text
from marl.evaluation.verdict import Gain, check_limit
from marl.reports.signoff import comparison, figures, wording
from marl_envs import Wrapper
from tests.cli.test_cli import cli  # noqa: F401
from tests.evaluation import tanks
from tests.runs import LINEAR, train

ENV = "tests.evaluation.tanks:Tanks"
EAGER = "tests.evaluation.tanks:eager"
CAREFUL = "tests.evaluation.tanks:careful"
NASTY = "=<b>$\\x$ 'a'"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(comparison, "captioned", lambda *_: "")


def compared(policy=tanks.eager, against=tanks.careful, **options):
    return marl.compare(
        policy, against, **{"env": tanks.Tanks, "episodes": 30, "limits": {"cost": 1}} | options
    )


def test_a_scenario_that_breaks_the_limit_fails_and_its_worst_episode_replays(cli):  # noqa: F811
    flags = ["--env", ENV, "--limit", "cost=1", "--episodes", 30, "--set", "env_args.pipe=50"]
    scenario = f"{NASTY}:pipe=12, note=[1, 'a b']"
    code, out, _ = cli(
        "compare", EAGER, "--against", CAREFUL, *flags, "--scenario", scenario, "--out", "o", "--json"
    )
    found = json.loads(out)["scenarios"]
    assert (code, [each["verdict"] for each in found.values()]) == (1, ["pass", "fail"])
    assert found[NASTY]["interval"][0] < found[NASTY]["gain"] == found["default"]["gain"]

    rows = list(csv.DictReader(Path("o/episodes.csv").read_text().splitlines()))
    weak = [row for row in rows if row["scenario"] == f"'{NASTY}"]
    assert len(rows) == 60 and {(round(float(row["against_return"]), 4), row["steps"]) for row in rows} == {
        (8, "4")
    }
    assert sum(float(row["return"]) - 8 for row in weak) / 30 == pytest.approx(found[NASTY]["gain"])
    assert sum(float(row["cost"]) > 1 for row in weak) / 30 == found[NASTY]["costs"]["cost"]["share_over"]

    page = Path("o/comparison.html").read_text()
    assert NASTY not in page and "<script" not in page and not re.search('(src|href)="(?!data:|#)', page)
    headline = html.unescape(re.search("<h1>(.*?)</h1>", page)[1])
    assert headline == f"The policy breaks its limit on cost in the scenario “{NASTY}”."
    command = html.unescape(re.search('Highest cost: .*?class="command">(.*?)</code>', page)[1])
    *words, file = shlex.split(command)
    assert file.endswith(".html")
    replayed = json.loads(cli(*words[1:], "worst.csv", "--json")[1])
    assert replayed["costs"]["cost"]["mean"] == found[NASTY]["costs"]["cost"]["worst"]


def test_the_status_is_0_only_for_a_pass(cli, no_figures):  # noqa: F811
    def status(policy, rival, episodes):
        code, out, _ = cli(
            "compare", policy, "--against", rival, "--env", ENV, "--episodes", episodes, "--out", next(outs)
        )
        return code, out.partition("\n")[0], "Nothing limits cost" in out

    outs = iter("abc")
    assert status(EAGER, CAREFUL, 30) == (0, "PASS: The policy does better than its rival.", True)
    assert status(CAREFUL, EAGER, 5) == (1, "FAIL: The policy does worse than its rival.", True)
    assert status(EAGER, CAREFUL, 1)[:2] == (
        1,
        "UNDECIDED: It takes at least 30 episodes to tell, and this had 1.",
    )


def test_a_limit_on_the_share_takes_more_episodes(no_figures, tmp_path):
    result = compared(limits={"cost": {"above": 1, "share": 0.05}}, out=tmp_path / "o")
    assert (
        wording.headline(result) == "These episodes cannot tell whether the policy keeps its limit on cost."
    )
    assert "--limit 'cost={above: 1, share: 0.05}'" in shlex.join(result.scenarios["default"].replay)
    assert compared(limits={"cost": {"above": 1, "share": 0.05}}, episodes=72).verdict == "pass"


def test_the_terminal_shows_the_rivals_cost_beside_the_policys():
    def line(limit):
        result = compared(
            tanks.careful, tanks.eager, episodes=2, env_args={"pipe": 1}, limits={"cost": limit}
        )
        return wording.summary(result), result.scenarios["default"].against.scores.costs["cost"]["mean"]

    text, mean = line(1)
    assert mean > 1 and f"The rival's average is {wording.number(mean)}." in text
    assert "The rival's share is 100%." in line({"above": 1, "share": 0.05})[0]


def test_the_page_says_what_was_played_and_which_scenario_changed_nothing(no_figures):
    result = compared(episodes=2, env_args={"pumps": 3}, scenarios={"idle": {"note": 1}, "weak": {"pipe": 1}})
    page = comparison.comparison_page(replace(result, checkpoint="best"))
    assert "Tanks, pumps = 3" in page and "eager, checkpoint best" in page
    assert "Every number is as in “default” in the scenario “idle”." in page


def test_a_number_near_its_limit_shows_on_which_side_it_is():
    facts = wording.limit_facts("cost", check_limit([1.003, 1.005] * 20, 1))
    assert facts.startswith("cost averages 1.004, where at most 1 is allowed.")
    check = check_limit([0], 1236)
    assert [wording.measured(check, x) for x in (1236.2, 1236, 0.12345)] == ["1,236.2", "1,236", "0.123"]
    check = check_limit([0], 1, share=0.07)
    assert [wording.measured(check, x) for x in (0.07, 0.07001)] == ["7%", "7.001%"]


def test_an_unclear_gain_is_put_without_a_negative_loss():
    text = wording.gain_sentence(Gain(-2, -5, 1, better=20, worse=40, episodes=60))
    assert "loses 2 an episode (likely between a loss of 5 and a gain of 1)." in text


def test_long_names_keep_their_ends_in_a_figure():
    names = ["call_1_minutes_waited", *(f"weak_feeder_on_a_cold_and_busy_evening_{kw}" for kw in (45, 50))]
    [axes] = figures.bars([figures.Bar(name, 1, "") for name in names], "").axes
    first, *others = (label.get_text() for label in axes.get_yticklabels())
    assert first == "call_1_minutes_\nwaited" and [label[-3:] for label in others] == ["_45", "_50"]


def test_random_play_replays_too_and_another_seed_has_other_episodes():
    first, second = (compared("random", episodes=3, seed=seed).scenarios["default"] for seed in (0, 1))
    again = marl.evaluate("random", env=ENV, episodes=1, seed=first.seeds[2])
    assert again.returns[0] == first.policy.scores.returns[2] and not {*first.seeds} & {*second.seeds}


def test_a_run_brings_its_env_and_leaves_out_the_episodes_of_its_own_seed(unbroken):
    result = marl.compare(unbroken.run, "random", episodes=3).scenarios["default"]
    assert unbroken.run.evaluate(1, seed=result.seeds[1]).returns[0] == result.policy.scores.returns[1]
    assert marl.api.comparing.config_of(unbroken.run.path).seed not in result.seeds


class Halved(Wrapper):
    def observation(self, rows, observation):
        return observation | {"obs": observation["obs"] / 2}


def test_a_rival_rule_plays_through_the_runs_wrappers(linear, tmp_path):
    seen = []
    run = train(tmp_path / "run", LINEAR, env="CartPole-v1", steps=20, wrappers=[Halved])

    class Noting:
        def __call__(self, readings):
            seen.append(readings)
            return 0

    marl.evaluate(Noting, env="CartPole-v1", episodes=1)
    bare = len(seen)
    run.evaluate(1, against=Noting)
    assert seen[bare] == pytest.approx(seen[0] / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenarios": {"weak": {"pip": 3}}}, "The scenario 'weak' does not start.*pip"),
        ({"scenarios": {"big": {"pumps": "3"}}}, "does not start with pumps='3'"),
        ({"scenarios": {"default": {"pipe": 3}}}, "is the env as given"),
        ({"scenarios": {"weak": None}}, "indent the arguments"),
        ({"limits": {"cots": 1}}, "'cots' was never in"),
        ({"against": None}, "Give --against"),
        ({"against": "absent"}, "no policy 'absent'"),
        ({"episodes": 10**7}, "up to 1,000,000"),
        ({"lr": 1}, "not a setting"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(options, message, tmp_path):
    with pytest.raises(marl.InputError, match=message):
        compared(out=tmp_path / "o", **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("value", [float("inf"), 1e-7, {1: [5, "a, b"]}, "no", "1", "a b", None, "x\ny"])
def test_a_value_is_the_same_in_a_file_a_flag_and_a_replay(value, tmp_path):
    (file := tmp_path / "s.yaml").write_text(f"a: {{x: {value_text(value)}}}")
    assert list(read_scenarios(file, [f"b:x={value_text(value)}"]).values())[1:] == [{"x": value}] * 2


def test_scenarios_come_from_a_file_and_from_flags(tmp_path):
    (file := tmp_path / "s.yaml").write_text("default:\n2030:\n  pipe: 4.5\n")
    assert read_scenarios(file, ["a: pipe=1e3, note=[1,2],name=x"]) == {
        "default": {},
        "2030": {"pipe": 4.5},
        "a": {"pipe": 1000, "note": [1, 2], "name": "x"},
    }
    for flag, message in [
        ("2030:pipe=1", "two scenarios"),
        ("pipe=1", "expected NAME"),
        ("a:x=1,x=2", "twice"),
    ]:
        with pytest.raises(marl.InputError, match=message):
            read_scenarios(file, [flag])
