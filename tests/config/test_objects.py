"""Factories, classes and arguments that come from Python."""

import sys
from functools import partial

import pytest

from marl import InputError
from marl.config import objects, yaml_file


@pytest.fixture
def name_in_a_new_process(monkeypatch):
    def name(value):
        monkeypatch.setattr(objects, "_GIVEN", {})
        return objects.name_of(value)

    return name


def paying(wage):
    return lambda: wage


def test_unlike_factories_of_two_programs_do_not_share_a_name(name_in_a_new_process):
    def factories():
        return [
            *(partial(dict, pay=1), partial(dict, pay=2), paying(1), paying(2)),
            lambda: 1,
            lambda: 2,
        ]

    names = [name_in_a_new_process(factory) for factory in factories()]
    assert len(set(names)) == 6
    assert names == [name_in_a_new_process(factory) for factory in factories()]
    with pytest.raises(InputError, match="Pass it again"):
        objects.given(names[0], "env")


def test_a_lambda_without_source_passes_for_no_other(name_in_a_new_process):
    assert name_in_a_new_process(eval("lambda: 1")) != name_in_a_new_process(eval("lambda: 2"))


def test_lambdas_on_one_line_never_share_a_name(name_in_a_new_process):
    first, second = (lambda: 1), (lambda: 2)
    assert name_in_a_new_process(first) != name_in_a_new_process(second)


def test_a_factory_keeps_its_name_when_what_it_holds_changes():
    calls = []
    factory = paying(calls)
    name = objects.name_of(factory)
    calls.append(1)
    assert objects.name_of(factory) == name


def test_a_script_finds_its_own_encoder_when_it_is_run_again(monkeypatch):
    monkeypatch.setattr(objects, "_GIVEN", {})
    with pytest.raises(InputError, match="Pass it again"):
        objects.resolve("__main__:Eyes", "encoder")
    monkeypatch.setattr(sys.modules["__main__"], "Eyes", dict, raising=False)
    assert objects.resolve("__main__:Eyes", "encoder") is dict


@pytest.mark.parametrize("value", [{(0, 1): 7.0}, {1, 2}, b"raw", [object()]])
def test_an_argument_that_would_not_come_back_from_the_config_is_refused(value):
    with pytest.raises(InputError, match=r"env_args\.costs cannot be written"):
        yaml_file.as_stored({"fine": 1, "costs": value}, "env_args")


def test_arguments_are_given_as_they_will_be_read_back():
    given = {"size": (8, (1e-7, "007")), "inner": {"on": None, "text": "a\nb: c"}}
    assert yaml_file.as_stored(given, "env_args") == given | {"size": [8, [1e-7, "007"]]}


def test_numbered_keys_and_nan_are_arguments_like_any_other():
    given = {"costs": {0: 7.0, "0": 8.0}, "gap": [float("nan")]}
    assert repr(yaml_file.as_stored(given, "env_args")) == repr(given)
