import json

import numpy as np
import pytest
from scipy import stats

import marl
from marl.evaluation.cross_play import gap_interval, gap_of
from tests.cli.test_cli import cli  # noqa: F401
from tests.runs import LINEAR, train

OTHERS = "tests.runners.others"
RULES = [f"{OTHERS}:zero", f"{OTHERS}:two"]
PAIR = ["agent_0", "agent_1"]


def test_the_command_gives_the_matrix_and_its_files(tmp_path, cli):  # noqa: F811
    words = ["cross-play", *RULES, RULES[0], "--env", f"{OTHERS}:Handshake", "--episodes", "2"]
    result = json.loads(cli(*words, "--out", tmp_path / "x", "--json")[1])
    assert result["returns"] == [[5, 0, 5], [0, 5, 0], [5, 0, 5]]
    assert result["gap"] == pytest.approx(5 - 10 / 6)
    assert result == json.loads((tmp_path / "x/cross_play.json").read_text())
    assert (tmp_path / "x/cross_play.csv").read_text().splitlines()[2] == f"{RULES[1]},0.0,5.0,0.0"
    assert (tmp_path / "x/cross_play.png").read_bytes().startswith(b"\x89PNG")


def test_each_policy_takes_each_seat():
    result = marl.cross_play(RULES, env="tests.envs.stubs:Unlike", episodes=1)  # action 2 pays the speaker
    assert result.seats == [["speaker_0"], ["listener_0"]]
    assert result.seatings == [[[0, 0], [5, 5]], [[0, 5], [0, 5]]]
    assert result.returns == [[0, 2.5], [2.5, 5]]


def test_a_run_gives_the_env_and_says_whether_they_are_opponents(tmp_path, linear):
    run = train(tmp_path, LINEAR, env=f"{OTHERS}:Echo", opponents="self", steps=20)
    result = marl.cross_play([*RULES, run], episodes=3)
    assert result.role == "opponents"
    assert [row[0] for row in result.returns] == [0] * 3  # each is paid the other's action
    assert len({row[1] for row in result.returns}) == 1 and result.returns[0][1] >= 6


@pytest.mark.parametrize(
    ("trained", "given", "role", "seats"),
    [
        ({"team": "agent_0", "env": f"{OTHERS}:Echo"}, {}, "opponents", [["agent_0"]]),
        ({"team": PAIR, "opponents": ["self"]}, {}, "opponents", [PAIR]),
        ({"team": PAIR}, {}, "partners", [["agent_0"], ["agent_1"]]),
        ({"teams": [PAIR, ["agent_2", "agent_3"]]}, {}, "opponents", [PAIR]),
        ({}, {"team": "agent_1"}, "partners", [["agent_1"]]),
        ({"partners": "self"}, {"team": "agent_1"}, "partners", [["agent_1"]]),
    ],
)
def test_a_team_keeps_its_seats(tmp_path, linear, trained, given, role, seats):
    run = train(tmp_path, LINEAR | {"env": f"{OTHERS}:Four"}, steps=20, **trained)
    result = marl.cross_play([run, RULES[0]], episodes=1, **given)
    assert (result.role, result.seats) == (role, seats)


def test_the_interval_leaves_out_each_policy_or_with_two_each_episode():
    matrix = np.array([[10.0, 2, 4], [2, 8, 0], [4, 0, 12]])
    without = np.array([10 - 0, 11 - 4, 9 - 2])
    half = stats.t.ppf(0.975, 2) * np.sqrt(2 / 3 * np.square(without - without.mean()).sum())
    assert gap_of(matrix) == 8
    assert gap_interval(matrix[..., None]) == pytest.approx((8 - half, 8 + half))

    returns = np.random.default_rng(0).normal(size=(2, 2, 9))
    gaps = (returns[0, 0] + returns[1, 1] - returns[0, 1] - returns[1, 0]) / 2
    assert gap_interval(returns) == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval())


def test_bad_input_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for policies, out, message in (
        (RULES[:1], None, "from 2"),
        (RULES, tmp_path, "exists"),
        ("a", None, "list"),
    ):
        with pytest.raises(marl.InputError, match=message):
            marl.cross_play(policies, out, env=f"{OTHERS}:Handshake")
