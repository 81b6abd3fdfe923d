"""Settings that are refused, and the files that travel. Ray is not started."""

import os
import socket
import sys
import threading
import tomllib

import pytest

import marl
from marl import extras
from marl.runners.ray.bundle import CodeBundle
from marl.sweeps import mirror
from marl.sweeps.api import run_sweep
from tests.runs import ROOT
from tests.support import PAIR, make_config
from tests.sweeps.support import write

GAME = {"algo": "qmix", "env": "games/two_step"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"actors": 2}, "actors would be ignored.*runner=ray"),
        ({"ray_address": "auto"}, "ray_address would be ignored"),
        ({"epsilon_spread": 3}, "epsilon_spread would be ignored"),
        ({"runner": "rey"}, "Did you mean 'ray'"),
        ({"runner": "ray", "actors": 3, "num_envs": 2}, "3 actors cannot share num_envs=2"),
        ({"runner": "ray", "dataset": "a.h5"}, "runner would be ignored"),
        ({"runner": "ray", "ray_files": ["nowhere.csv"]}, "nowhere.csv does not exist"),
        ({"runner": "ray", "ray_address": "localhost"}, "host:port"),
        ({"runner": "ray", "ray_address": "ray://localhost:10001"}, "Ray Client"),
        ({"algo": "a3c", "lag": 1}, "'lag' would be ignored by a3c"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(marl.InputError, match=message):
        marl.train(out=tmp_path / "run", **GAME | settings)
    assert not (tmp_path / "run").exists()


def test_an_address_where_no_ray_answers_is_refused(tmp_path):
    def answer_as_a_web_server():
        with server.accept()[0] as client:
            client.recv(99)
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(marl.InputError, match=f"Cannot reach Ray at {address}"):
            marl.train(out=tmp_path / "run", runner="ray", ray_address=address, **GAME)
        with pytest.raises(marl.InputError, match=f"Cannot reach Ray at {address}"):
            run_sweep(write(tmp_path, base=GAME), tmp_path / "run", ray_address=address)
        server.listen()
        threading.Thread(target=answer_as_a_web_server).start()
        with pytest.raises(marl.InputError, match="is not a Ray head"):
            marl.train(out=tmp_path / "run", runner="ray", ray_address=address, **GAME)
    assert not (tmp_path / "run").exists()


def test_a_config_that_was_edited_for_ray_is_checked_before_it_resumes():
    config = make_config(runner="ray", actors=32, num_envs=20, **GAME)
    with pytest.raises(marl.InputError, match="32 actors cannot share"):
        config.with_actors()


def test_a_missing_ray_prints_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(marl.InputError, match=r'pip install "\.\[ray\]"') as refusal:
        marl.train(out=tmp_path / "run", runner="ray", **GAME)
    (wanted,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][
        "ray"
    ]
    assert f'"ray{wanted.partition(",")[2]}"' in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "actors", "num_envs"),
    [
        ({"actors": 8}, 8, 20),
        ({"actors": 30}, 30, 30),
        ({"num_envs": 1}, 1, 1),
        ({"actors": 3, "num_envs": 4}, 3, 4),
    ],
)
def test_every_actor_gets_envs(settings, actors, num_envs):
    config = make_config(runner="ray", **GAME | settings)
    config = config.resolved(PAIR)
    assert (config.actors, config.num_envs) == (actors, num_envs)


@pytest.mark.skipif(sys.platform == "win32", reason="a cluster's nodes run Linux")
def test_code_and_listed_data_travel_and_nothing_else(tmp_path, monkeypatch):
    sent = ["task/env.py", "task/tools/a.py", "task/pkg/__init__.py", "task/pkg/deep/b.py", "maps/1/a.txt"]
    sent += ["layers/__init__.py", "layers/mix.py", "layers/assets/shape.txt"]
    for name in [
        *sent,
        "task/secrets.json",
        "task/.venv/c.py",
        "task/old/runs/d.py",
        "other/e.py",
        "layers/.env",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "maps/more").symlink_to(tmp_path / "other")
    (tmp_path / "maps/loop").symlink_to(tmp_path / "maps")
    sent.append("maps/more/e.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings = {"env": f"{tmp_path}/task/env.py:make", "mixer": "layers.mix:Mix", "eval_env": "CartPole-v1"}
    bundle = CodeBundle.pack(settings, [str(tmp_path / "maps")])
    assert {os.path.relpath(path) for path in bundle.files if path.startswith(str(tmp_path))} == set(sent)
    assert not [path for path in bundle.files if "site-packages" in path or "/marl_envs/" in path]
    files = bundle.unpack()
    args = {"map": f"{tmp_path}/maps/1/a.txt", "shared": f"{tmp_path}/other/e.py", "above": str(tmp_path)}
    moved = files.relocated(settings | {"env_args": args})
    assert moved["env"] == files.root + settings["env"] and moved["mixer"] == settings["mixer"]
    assert moved["env_args"] == args | {"map": files.root + args["map"]}
    assert os.getcwd() == files.root + str(tmp_path) in sys.path  # noqa: PTH109
    files.close()


def test_a_mirror_sends_each_file_after_those_that_it_needs(tmp_path):
    def write_files(*names):
        for name in names:
            mirror.apply(tmp_path, name, name.encode() * (len(names) + 1))

    def sent(last=False):
        return [name if content else f"-{name}" for name, content in watcher.changes(last)]

    watcher = mirror.Mirror(tmp_path)
    write_files("replay/a.h5", "metrics.jsonl", "run.json", "config.yaml")
    assert sent() == ["config.yaml", "run.json", "metrics.jsonl"]
    write_files("checkpoints/step-1.npz", "metrics.jsonl")
    assert sent() == ["replay/a.h5", "metrics.jsonl", "checkpoints/step-1.npz"] and sent() == []
    write_files("run.json", "checkpoints/step-2.npz", "replay/b.h5")
    for name in ("replay/a.h5", "checkpoints/step-1.npz"):
        mirror.apply(tmp_path, name, None)
    order = ["replay/b.h5", "checkpoints/step-2.npz", "-checkpoints/step-1.npz", "-replay/a.h5", "run.json"]
    assert sent(last=True) == order
