from dataclasses import replace

import pytest

from marl import InputError
from marl.evaluation.fit import check_alike
from marl_envs import spec_from_spaces
from tests.envs.stubs import Stub, spaces, vector


def spec(agents, fields):
    seen = spaces.Dict([(name, vector(2)) for name in fields])  # a list of pairs keeps its order
    return spec_from_spaces(dict.fromkeys(agents, seen), dict.fromkeys(agents, Stub.does))


def test_agents_in_another_order_are_refused():
    with pytest.raises(InputError, match=r"agents are in the order \['b', 'a'\]"):
        check_alike(spec("ab", "xy"), spec("ba", "xy"), "env")


def test_fields_in_another_order_are_refused():
    trained = spec("ab", "xy")
    swapped = tuple(
        replace(part, name={"x": "y", "y": "x"}.get(part.name, part.name)) for part in trained.parts
    )
    with pytest.raises(InputError, match=r"observation fields are in the order \['y', 'x'\]"):
        check_alike(trained, replace(trained, parts=swapped), "env")
    try:
        check_alike(trained, spec("ab", "yx"), "env")
    except InputError:
        return
    assert spec("ab", "yx").parts == trained.parts  # the env's side has put them in one order


def test_other_names_fit():
    assert check_alike(spec("ab", "xy"), spec("cd", "uv"), "env") is None
