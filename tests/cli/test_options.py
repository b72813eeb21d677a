"""Functions, configs and flags all follow the one declaration of the options."""

import inspect

import pytest

import evalspark as es
from evalspark._cli.main import run
from evalspark._config.sections import CommonOptions, EvaluateOptions
from evalspark._core.options import OPTIONS, Unset

NAMES = {option.name for option in OPTIONS}
NO_DEFAULT = inspect.Parameter.empty


def declared(function):
    own = (option for option in OPTIONS if option.belongs_to(function))
    return {option.name: NO_DEFAULT if option.default is Unset.REQUIRED else option.default for option in own}


def keywords(function):
    parameters = inspect.signature(getattr(es, function)).parameters.values()
    return {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}


def test_evaluate_and_compare_take_the_declared_options():
    assert keywords("evaluate") == declared("evaluate")
    assert keywords("compare") == declared("compare") | {"models": NO_DEFAULT, "confidence": 0.95}


@pytest.mark.parametrize("function", ["cross_validate", "tune", "learning_curve"])
def test_model_selection_spells_out_no_option_in_another_way(function):
    spelt_out = {name: default for name, default in keywords(function).items() if name in NAMES - {"title", "better"}}
    assert {"task", "label"} <= spelt_out.keys()
    assert spelt_out.items() <= (declared(function) | {"label": NO_DEFAULT}).items()


def test_configs_have_a_key_for_each_option():
    assert set(EvaluateOptions.model_fields) == NAMES
    assert set(CommonOptions.model_fields) == set(declared("tune"))


@pytest.mark.parametrize("command", ["evaluate", "compare", "tune"])
def test_commands_have_a_flag_for_each_of_their_options(command, capsys):
    assert run([command, "--help"]) == 0
    # A search has a `better` of its own, for a custom metric.
    expected = {*declared(command), "better"}
    flags = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  --")}
    assert {option.name for option in OPTIONS if option.flag.name_for(option.name) in flags} == expected
