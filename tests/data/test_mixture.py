"""Several datasets as one, datasets beside replay, and episodes that are held out."""

import shutil

import numpy as np
import pytest

import marl
from marl.agents import EpsilonGreedy
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.data.sources import held_out_episodes, usual_source
from marl.evaluation.collection import collect
from marl.store.folder import RunFolder
from tests.cli.test_cli import cli  # noqa: F401
from tests.runs import outcome

ENV = "games/two_step"
QUICK = {"algo": "linear", "steps": 200, "progress": False}
pytestmark = pytest.mark.usefixtures("linear")


@pytest.fixture
def files(tmp_path):
    """Ten episodes of a team that always earns 100 a step, and thirty of one that earns 200 and up."""
    env = marl_env()
    seen, _ = env.reset(seed=0)

    def write(name, rewards):
        actions = dict.fromkeys(seen, 1)
        episodes = [
            {"observations": [seen] * 3, "actions": [actions] * 2, "rewards": [x, x]} for x in rewards
        ]
        return str(marl.write_dataset(tmp_path / name, episodes, env=ENV))

    return write("few.h5", [100] * 10), write("many.h5", range(200, 230))


def marl_env():
    from marl_envs.loading.resolve import resolve

    return resolve(ENV)()


def sampled(run, updates=50):
    """The first reward of each sequence in each update, `[updates, B]`."""
    folder = RunFolder(run.path)
    source = usual_source(folder.config(), folder.spec(), EpsilonGreedy, folder.replay)
    return np.concatenate([batch["reward"][:, 0] for _, batch in source.sample(updates, 0)]).reshape(
        updates, -1
    )


def test_a_list_is_pooled_and_a_mapping_gives_each_its_share_of_every_batch(files, tmp_path):
    few, many = files
    pooled = marl.train(dataset=[few, many], held_out=0, out=tmp_path / "pooled", **QUICK)
    assert (sampled(pooled) == 100).mean() == pytest.approx(0.25, abs=0.03)
    weighed = marl.train(dataset={few: 3, many: 1}, held_out=0, out=tmp_path / "weighed", **QUICK)
    assert set((sampled(weighed) == 100).sum(axis=1)) == {24}
    assert override(Document({"dataset": {few: 1}}), {"dataset": {many: 1}}).values == {"dataset": {many: 1}}


def test_held_out_episodes_are_never_learnt_from_and_end_the_run(files, tmp_path, cli):  # noqa: F811
    status, output, _ = cli(
        "train", "--algo", "linear", "--steps", 200, "--set", f"dataset={files[1]}", "--out", "run"
    )
    run = marl.Run(tmp_path / "run")
    folder = RunFolder(run.path)
    (held,) = held_out_episodes(folder.config(), folder.spec(), folder.replay)
    assert held["reward"][:, 0].tolist() == [209, 219, 229]
    assert set(sampled(run).ravel()) == set(range(200, 230)) - {209, 219, 229}
    actions = marl.load_policy(run).act(marl_env().reset(seed=0)[0])
    departures = np.mean([action != 1 for action in actions.values()])
    assert run.verdict.held_out == {"episodes": 3, "return_mean": 438, "departures": departures}
    assert status == 0 and f"in {departures:.1%} of its choices" in output and "UNVERIFIED" in output


def test_logs_stay_in_an_online_runs_replay_and_it_resumes_exactly_without_them(files, tmp_path, monkeypatch):
    from tests.linear import NumPyUpdater

    shares = []
    update = NumPyUpdater.update

    def watched(self, batch, *rest):
        shares.append((batch["reward"][:, 0] >= 100).mean())
        return update(self, batch, *rest)

    monkeypatch.setattr(NumPyUpdater, "update", watched)
    settings = QUICK | {"env": ENV, "replay_from": list(files), "replay_share": 0.25, "lr": 1e-5}
    settings |= {"priorities": {"alpha": 0.6}, "eval_every": 100}
    whole = marl.train(out=tmp_path / "whole", **settings)
    assert set(shares) == {0.25}
    part = marl.train(out=tmp_path / "part", callbacks=[lambda row: "eval_return_mean" in row], **settings)
    shutil.move(files[0], tmp_path / "elsewhere.h5")
    assert outcome(marl.resume(part.path, progress=False).path) == outcome(whole.path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": ["a.h5", "a.h5"]}, "given twice"),
        ({"dataset": {"a.h5": 0}}, "weights above 0"),
        ({"dataset": ["a.h5", "other.h5"]}, "does not fit"),
        ({"dataset": ["a.h5", "mean.h5"]}, "same team_reward"),
        ({"dataset": "a.h5", "replay_from": "a.h5"}, "replay_from would be ignored"),
        ({"env": ENV, "replay_share": 0.3}, "replay_share would be ignored"),
        ({"env": ENV, "replay_from": "other.h5"}, "replay_from: .*does not fit"),
        ({"env": ENV, "replay_from": "mean.h5"}, "Set team_reward to mean"),
        ({"env": ENV, "replay_from": "a.h5", "limits": {"cost": 1}}, "would not count"),
    ],
)
def test_what_cannot_be_mixed_is_refused(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    collect("random", "a.h5", 1, settings={"env": ENV})
    collect("random", "mean.h5", 1, settings={"env": ENV, "team_reward": "mean"})
    collect("random", "other.h5", 1, settings={"env": "CartPole-v1"})
    with pytest.raises(marl.InputError, match=message):
        marl.train(out="run", **QUICK, **settings)
    assert not (tmp_path / "run").exists()
