import json
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

import marl
from marl import extras
from marl.store.folder import RunFolder
from marl.training.wandb_logger import HIDDEN, shared_settings
from tests.envs.stubs import Stub
from tests.runs import resume, rows, status, train
from tests.support import make_config
from tests.sweeps import support

pytestmark = pytest.mark.usefixtures("linear")

IDLE = support.IDLE | {"algo": "linear"}


def at(step):
    return lambda row: row["step"] >= step


def test_a_stopped_run_is_whole_and_can_go_on(tmp_path):
    seen, base = [], IDLE | {"eval_every": 0}
    run = train(tmp_path / "a", base, callbacks=[at(20), seen.append, len, dict.clear])
    assert status(run) == "stopped" and seen == run.metrics()
    assert (seen[-1]["step"], seen[-1]["eval_return_mean"]) == (20, run.evaluate(1).return_mean)
    assert run.export(tmp_path / "weights.npz").exists()

    RunFolder(run.path).set_status("running")  # as a kill just after the last checkpoint leaves it
    assert status(resume(run)) == "stopped" and seen == run.metrics()

    assert status(resume(run, callbacks=[seen.append])) == "finished" and seen == run.metrics()
    unbroken = rows(train(tmp_path / "b", base))
    assert rows(run)[:3] + rows(run)[4:] == unbroken


@pytest.mark.parametrize("callbacks", [print, ["print"]])
def test_callbacks_must_be_a_list_of_functions(tmp_path, callbacks):
    with pytest.raises(marl.InputError, match="list of functions"):
        train(tmp_path / "run", IDLE, callbacks=callbacks)
    assert not (tmp_path / "run").exists()


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_X_DISABLE_STATS", "true")
    monkeypatch.setenv("WANDB_X_DISABLE_META", "true")
    monkeypatch.setenv("WANDB_X_DISABLE_MACHINE_INFO", "true")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))
    yield
    wandb.teardown()


def history(file):
    """The rows in a W&B log. After a header, blocks of 32 KB hold pieces: a checksum, a length and a kind."""
    data, at, whole, found = file.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):
            items, whole = Record.FromString(whole).history.item, b""
            row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
            found += [{key: value for key, value in row.items() if key[0] != "_"}] if row else []
    return found


def test_the_latest_offline_log_has_every_row_once(tmp_path, offline):
    run = resume(train(tmp_path / "run", IDLE, wandb_project="test", callbacks=[at(20)]))
    (file,) = (run.path / "wandb/latest-run").glob("*.wandb")
    assert history(file) == run.metrics()
    assert {log.name for log in run.path.glob("wandb/offline-*/*.wandb")} == {file.name}


def test_wandb_gets_no_secret_and_nothing_about_the_machine(tmp_path, offline, monkeypatch):
    for name in ("WANDB_X_DISABLE_META", "WANDB_X_DISABLE_MACHINE_INFO"):
        monkeypatch.delenv(name)
    args = {
        "api_key": "hunter2",
        "db_pass": "hunter2",
        "plant": {"url": "mqtt://me:hunter2@plant", "num_keys": 3},
        "map": "hunter1",
    }
    run = train(tmp_path / "run", IDLE, env=lambda **_: Stub(), env_args=args, wandb_project="test")
    (file,) = (run.path / "wandb/latest-run").glob("*.wandb")
    sent = file.read_bytes()
    assert b"hunter1" in sent and b"num_keys" in sent
    for private in ("hunter2", socket.gethostname(), sys.executable, "requirements.txt"):
        assert private.encode() not in sent
    assert not list((run.path / "wandb/latest-run/files").iterdir())


@pytest.mark.parametrize(
    ("args", "shared"),
    [
        ({"PIN_token": 123456, "auth": {"user": "me"}}, {"PIN_token": HIDDEN, "auth": HIDDEN}),
        ({"feeds": ["plant?token=abc", "north"]}, {"feeds": [HIDDEN, "north"]}),
        ({"id": "3f9a" * 8, "map_name": "10m_vs_11m"}, {"id": HIDDEN, "map_name": "10m_vs_11m"}),
        ({"prices": str(Path("prices.csv").absolute())}, {"prices": "prices.csv"}),
    ],
)
def test_arguments_that_look_like_secrets_are_hidden(args, shared):
    assert shared_settings(make_config(algo="vdn", env="x", env_args=args))["env_args"] == shared


def test_rows_that_wandb_has_are_not_sent_again_and_its_failure_is_a_warning(
    tmp_path, offline, monkeypatch, caplog
):
    sent = []

    def log(row, step, commit):
        if step == 6:
            raise ConnectionError("no route")
        sent.append(row)

    def init(**_):
        del sent[3:]  # the fourth row never arrived
        return SimpleNamespace(step=len(sent), log=log, define_metric=lambda *_, **__: 0, finish=dict)

    monkeypatch.setattr(wandb, "init", init)
    run = resume(train(tmp_path / "run", IDLE, wandb_project="test", callbacks=[at(20)]))
    assert status(run) == "finished" and sent == run.metrics()[:6]
    assert caplog.text.count("no route") == 1


def test_the_logger_without_wandb_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(marl.InputError, match="pip install wandb"):
        train(tmp_path / "run", IDLE, wandb_project="test")
    assert not (tmp_path / "run").exists()
