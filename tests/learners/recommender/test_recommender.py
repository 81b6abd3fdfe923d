"""What `rec_dqn` must do beyond the contract of every algorithm."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import marl
from marl.algorithms import fitting
from marl.evaluation.scoring import evaluate
from marl.networks import weights
from marl.runners.system import build_network
from marl.store.folder import RunFolder
from marl.training import planning
from marl_envs import spec_from_spaces
from marl_envs.codec.translator import Codec
from tests.cli.test_cli import WATCHED
from tests.runs import ROOT, checkpoints, outcome, python
from tests.support import PAIR, make_config, make_learner, means, random_batch, tensors
from tests.tasks import Pick, feed_space

SMALL = {"algo": "rec_dqn", "hidden_size": 8, "history_size": 3}
TABLE = np.float32([[0, 0], *np.random.default_rng(0).normal(size=(6, 2))])
NAME = "agent/towers/0/network/id_table/vectors"


def spec_of(**shape):
    return spec_from_spaces({"a": feed_space(**shape)}, {"a": spaces.Discrete(4)}, form="single")


def network_of(spec, **settings):
    config = make_config(**SMALL | settings)
    config = config.resolved(spec)
    return build_network(config, spec)


def write_table(path, table=TABLE):
    path.write_text("\n".join(";".join(map(str, [i, *row])) for i, row in enumerate(table)))
    return path


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def plain_scores(w, seen, counts):
    """The network in NumPy, for one observation."""

    def embed(ids):
        return np.concatenate([w["id_table/vectors"][i] * (i > 0) for i in ids])

    parts = [embed(seen["user"])]
    for key, count in counts.items():
        h = np.zeros(3)
        for x in [embed(item) for item in seen[key] if any(item)][-count:]:
            r, u = np.split(sigmoid([*x, *h] @ w[f"{key}/gates_kernel"] + w[f"{key}/gates_bias"]), 2)
            h = u * h + (1 - u) * np.tanh(
                [*x, *r * h] @ w[f"{key}/candidate_kernel"] + w[f"{key}/candidate_bias"]
            )
        parts.append(h)
    context, scores = np.concatenate(parts), []
    for item in seen["candidates"]:
        own = np.append(embed(item), embed(item) * (context @ w["query/kernel"] + w["query/bias"]))
        x = context @ w["context/kernel"] + w["context/bias"] + own @ w["candidate/kernel"]
        x = np.maximum(x, 0) @ w["dense/0/kernel"] + w["dense/0/bias"]
        x = np.maximum(x, 0) @ w["head/kernel"] + w["head/bias"]
        scores.append(np.log1p(np.exp(x[0])) * any(item))
    return scores


def test_scores_match_a_plain_loop_that_skips_padding():
    spec, rng = spec_of(history=4, fields=(2,)), np.random.default_rng(0)
    network = network_of(spec, last_clicked=2, last_activation="softplus")
    variables = weights.named_variables(network.towers[0].network)
    arrays = {name: rng.normal(size=v.shape) * 0.5 for name, v in variables.items()}
    weights.load(variables, arrays, "noise")
    for clicked in ([[1, 2], [3, 4], [0, 0], [5, 0]], [[6, 1], [0, 0], [0, 0], [0, 0]], [[0, 0]] * 4):
        seen = {"user": [2], "clicked": clicked, "skipped": [[0, 0], [4, 4], [0, 0], [0, 3]]}
        seen["candidates"] = [[5, 6], [0, 0], [0, 1], [2, 2]]
        rows = {"obs": Codec(spec).encode(seen)["obs"], "agent": np.zeros(1, np.int32)}
        scores = network.step(tensors(rows | {"legal": np.ones((1, 4), bool)}))["scores"][0]
        np.testing.assert_allclose(scores, plain_scores(arrays, seen, {"clicked": 2, "skipped": 4}), 1e-4)


def test_neither_the_target_nor_an_action_takes_padding():
    spec = spec_of()
    learner = make_learner(spec, **SMALL, gamma=0.5, double_q=False, reward={"standardise": False})
    head = learner.target_networks["agent"].towers[0].network.head
    head.kernel.assign(head.kernel * 10)
    head.bias.assign([-20.0])  # padding, at 0, now scores best
    batch = random_batch(learner, [1])
    for t, candidates in enumerate(([4, 5, 0, 0], [0, 6, 0, 1])):
        seen = Codec(spec).encode({"user": [1], "clicked": [2], "skipped": [0], "candidates": candidates})
        batch["obs"][0, t], batch["legal"][0, t] = seen["obs"], seen["legal"]
    rows = {"obs": seen["obs"], "legal": np.ones((1, 4), bool), "agent": np.zeros(1, np.int32)}
    acted = learner.target_networks["agent"].step(tensors(rows))
    best = max((1, 3), key=lambda place: acted["scores"][0, place])
    assert acted["actions"] == best
    target = means(learner, batch)["target_mean"]
    assert target.numpy() == pytest.approx(batch["reward"][0, 0] + 0.5 * acted["scores"][0, best].numpy())


def test_a_relu_starts_alive_and_learns_from_raw_rewards():
    rows = {"obs": tf.fill([1, 7], 3.0), "legal": tf.fill([1, 4], True), "agent": tf.zeros(1, tf.int32)}
    assert (network_of(spec_of(), last_activation="relu").step(rows)["scores"].numpy() > 0.5).all()
    assert make_config(**SMALL).reward.standardise
    assert not make_config(**SMALL, last_activation="ReLU", reward={"scale": 2}).reward.standardise


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"core": "gru"}, "'core' would be ignored by rec_dqn"),
        ({"obs.standardise": True}, "'obs' would be ignored by rec_dqn"),
        ({"dueling": True}, "'dueling' would be ignored by rec_dqn"),
        ({"burn_in": 2}, "'burn_in' would be ignored by rec_dqn"),
        ({"layers": 0}, "same order"),
        ({"last_activation": "relu", "reward.standardise": True}, "Set reward.standardise to false"),
        ({"last_clicked": 2}, "the env's 'clicked' has 1 places"),
        ({"embeddings": "none.csv"}, "Cannot read .*none.csv"),
        ({"embeddings": "t.csv", "embedding_size": 3}, "has 2 values for each id"),
        ({"embeddings": "t.csv", "init_from": "w.npz"}, "bring another table"),
        ({"env": "CartPole-v1"}, "lacks 'user'.*Use one of: iql(?!.*rec_dqn)"),
        ({"env": "games/news_feed", "eval_env_args.articles": 201}, "its feed is .*ids up to 259"),
    ],
)
def test_bad_input_is_refused(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "t.csv")
    np.savez(tmp_path / "w.npz", **{NAME: TABLE * 2})
    with pytest.raises(marl.InputError, match=message):
        planning.plan(make_config(**SMALL | {"env": Pick} | settings))


def test_it_is_offered_only_for_feeds():
    assert "rec_dqn" in set(fitting(spec_of())) - set(fitting(PAIR))


def test_a_bad_file_is_refused_before_tensorflow_loads(tmp_path):
    (tmp_path / "t.csv").write_text("id;x\n1;0,5\n2;?\n")
    line = ["train", "--algo=rec_dqn", "--env=games/news_feed", f"--set=embeddings={tmp_path / 't.csv'}"]
    done = python("-c", WATCHED, *line, "--out", tmp_path / "run", cwd=ROOT / "envs")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "False")
    assert "row 3, column 2" in done.stderr and not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    """A run whose CSV file is gone."""
    folder = tmp_path_factory.mktemp("frozen")
    settings = {"steps": 60, "l2": 0.1, "exploration.parameter_noise": {"start": 0.1, "end": 0.1}}
    settings |= {"embeddings": write_table(folder / "t.csv"), "checkpoint_every": 0, "eval_every": 0}
    run = marl.train(**SMALL, **settings, env=Pick, out=folder / "run", progress=False)
    (folder / "t.csv").unlink()
    return run


def killed(run, copy, keep):
    shutil.copytree(run.path, copy)
    for checkpoint in checkpoints(copy)[::-1][keep:]:
        checkpoint.unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    return copy


@pytest.mark.xdist_group("frozen")
def test_a_frozen_table_stays_as_it_was_read_and_needs_its_file_no_more(frozen, tmp_path):
    tables = {name: data for name, data in outcome(frozen)[1].items() if "id_table" in name}
    assert any(name.startswith("explore") for name in tables) and set(tables.values()) == {TABLE.tobytes()}
    assert not any(name.startswith(("target", "optimizer")) for name in tables)
    assert outcome(marl.resume(killed(frozen, tmp_path / "copy", keep=1), progress=False)) == outcome(frozen)
    env = RunFolder(frozen.path).config().model_dump(include={"env", "env_args"})
    assert evaluate(frozen.export(tmp_path / "policy.onnx"), 6, settings=env) == frozen.evaluate(6)


@pytest.mark.xdist_group("frozen")
def test_a_run_killed_before_any_checkpoint_reads_the_file_again(frozen, tmp_path):
    folder = RunFolder(killed(frozen, tmp_path / "copy", keep=0))
    with pytest.raises(marl.InputError, match=r"Cannot read .*t\.csv"):
        marl.resume(folder.path)
    folder.write_config(folder.config().replaced(embeddings=str(write_table(tmp_path / "t.csv"))))
    assert outcome(marl.resume(folder.path, progress=False)) == outcome(frozen)


@pytest.mark.slow
def test_it_beats_a_random_ranker_on_the_news_feed(tmp_path):
    run = marl.train(algo="rec_dqn", env="games/news_feed", steps=100_000, eval_every=0, out=tmp_path)
    random = evaluate("random", 2000, settings={"env": "games/news_feed"})
    assert run.evaluate(2000).return_mean > 1.5 * random.return_mean
