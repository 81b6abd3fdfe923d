"""`check-network` names each kind of fault."""

import json

import pytest

import marl
from marl.api.export import write_policy
from marl.api.runs import named
from marl.checks import network as checks
from marl.checks.network import CHECKS
from tests.cli.test_cli import cli  # noqa: F401
from tests.networks import zoo
from tests.support import PAIR, make_config
from tests.tasks import Copy


@pytest.mark.parametrize(
    ("network", "check", "remedy"),
    [
        (zoo.OneForTheTeam, "shapes", "Return features [..., N, F]"),
        (zoo.Unused, "gradients", "No gradient reaches the weight spare"),
        (zoo.Jittery, "acting", "draw random numbers only in training"),
        (zoo.Centred, "envs", "never over a leading one"),
        (zoo.Prophet, "future", "depend on later steps"),
        (zoo.Eavesdropper, "agents", "communicates = True"),
        (zoo.AgentwiseEavesdropper, "agents", "agentwise = False"),
        (zoo.Annealed, "acting", "It changes self.towers[0].network.scale"),
        (zoo.HearsTheDead, "dead_agents", "inputs.alive"),
        (zoo.DividesByTheLiving, "dead_agents", "tf.maximum(count, 1)"),
        (zoo.RandomConstant, "reload", "Keep a random constant in a variable"),
        (zoo.Opaque, "export", "TensorFlow ops alone"),
    ],
)
def test_a_fault_is_named_with_its_remedy(network, check, remedy, monkeypatch, tmp_path):
    monkeypatch.setattr(checks, "CHECKS", {name: CHECKS[name] for name in ("shapes", check)})
    monkeypatch.setattr("marl.networks.team.TeamNetwork.for_export", lambda self: self)
    config = make_config(algo="iql", network=network).resolved(PAIR)
    found = checks.check_network(config, PAIR, lambda x: write_policy(config, x, "savedmodel", tmp_path))
    assert found.failed == [check]
    assert remedy in found.checks[check].detail


def test_the_command_passes_a_built_in_network_that_takes_any_size(cli):  # noqa: F811
    status, out, _ = cli("check-network", "attention", "--json", "--set", "hidden_size=4")
    found = json.loads(out)
    assert status == 0 and found["checks"].keys() == CHECKS.keys()
    assert found["tied_by"] == {"agents": None, "entities": None}


def test_the_command_fails_on_a_fault(cli):  # noqa: F811
    status, out, _ = cli("check-network", named({"network": zoo.OneForTheTeam})["network"])
    assert status == 1 and "fails: shapes" in out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": zoo.Eavesdropper}, "communicates = True"),
        ({"network": zoo.AgentwiseEavesdropper}, "agentwise = False"),
        ({"network": zoo.Centred}, "never over a leading one"),
        ({"network": zoo.Annealed}, "inputs.progress"),
        ({"network": zoo.ReadsAWrongPart}, r"KeyError: '?speed.*zoo.py, line.*inputs.parts has: other"),
        ({"network": zoo.Sound, "core": "none"}, "is recurrent"),
        ({"network": zoo.Sound, "network_args": {"widht": 3}}, "no such argument"),
        ({"network": "atention"}, "Did you mean 'attention'"),
        ({"network_args": {"width": 3}}, "would be ignored"),
    ],
)
def test_training_refuses_it_before_the_start(settings, message, tmp_path):
    with pytest.raises(marl.InputError, match=message):
        marl.train(algo="iql", env=Copy, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
