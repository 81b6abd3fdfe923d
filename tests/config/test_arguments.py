"""An env gets the arguments that were written, wherever they have been stored since."""

import pytest

import marl
from marl.config.sources import parse_assignments
from tests.runs import LINEAR, resume
from tests.training.parts import Uneven

TEXT = """\
env_args:
  floor: |
    #.#
    # a:  b
  tolls: {0: 1.5, 10: 2, other: .nan}
  flags: 0x1F
"""
WRITTEN = {"floor": "#.#\n# a:  b\n", "tolls": {0: 1.5, 10: 2, "other": float("nan")}, "flags": 31}


class Picky(Uneven):
    def __init__(self, **given):
        super().__init__()
        assert repr(given) == repr(WRITTEN | {"colour": "#00ff00"})


@pytest.mark.parametrize("source", ["file", "python"])
def test_arguments_survive_the_runs_config_and_a_resume(linear, tmp_path, source):
    (tmp_path / "c.yaml").write_text(TEXT, encoding="utf-8")
    given = {"config": tmp_path / "c.yaml"} if source == "file" else {"env_args": WRITTEN}
    given |= (
        LINEAR | {"env": f"{__name__}:Picky", "steps": 20} | parse_assignments(["env_args.colour=#00ff00"])
    )
    run = marl.train(out=tmp_path / "run", progress=False, **given)
    assert resume(run, steps=40).metrics()[-1]["step"] == 40
