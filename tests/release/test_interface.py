"""A program, command or config written for the release still works. Names may be added, and none may go."""

from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

from evalspark._config.loading import load_config
from evalspark._nightly.config import NightlyConfig
from tests.release import observe
from tests.release.observe import CONFIGS
from tests.release.recording import RELEASES, departures


def for_each(part):
    """Run a test on every entry in this part of each release's interface."""
    cases = [
        pytest.param(name, released, id=f"{release}-{name}")
        for release in RELEASES
        for name, released in release.recorded("interface")[part].items()
    ]
    return pytest.mark.parametrize(("name", "released"), cases)


def unmeant(found):
    """`empty_queries` was "skip" by default. It is now unset, which skips too, but refuses served lists."""
    return [each for each in found if "empty_queries/default" not in each]


def assert_released_calls_work(released, today):
    assert unmeant(departures(released, today)) == []
    positional = [name for name, argument in released.items() if argument["kind"] == "POSITIONAL_OR_KEYWORD"]
    assert [name for name in today if today[name]["kind"] == "POSITIONAL_OR_KEYWORD"][: len(positional)] == positional
    added = [argument for name, argument in today.items() if name not in released]
    assert all("default" in argument or argument["kind"].startswith("VAR_") for argument in added)


@for_each("names")
def test_public_names_remain(name, released):
    module = import_module(name)
    assert [each for each in released if each not in module.__all__ or not hasattr(module, each)] == []


@for_each("arguments")
def test_arguments_keep_their_names_places_and_defaults(name, released):
    today = observe.arguments(resolve_name(name))
    if "threshold" in today and released.get("threshold", {}).get("default") == "0.5":
        # Since release 0.2 this default has become None, which means 0.5 for probabilities and for no other scores.
        assert today["threshold"]["default"] == "None"
        today["threshold"]["default"] = released["threshold"]["default"]
    assert_released_calls_work(released, today)


@for_each("classes")
def test_classes_keep_their_members(name, released):
    today = observe.members(resolve_name(name))
    assert [member for member in released if member not in today] == []
    for member, arguments in released.items():
        assert (arguments is None) == (today[member] is None), f"{member} changed between method and attribute"
        if arguments is not None:
            assert_released_calls_work(arguments, today[member])


@for_each("flags")
def test_commands_keep_their_flags(name, released):
    assert departures(released, observe.flags(*name.split())) == []


@for_each("config keys")
def test_configs_keep_their_keys_and_defaults(name, released):
    today = observe.config_keys(CONFIGS[name])
    assert unmeant(departures(released, today, ignoring=["required"])) == []
    for key in (key for key in today if today[key]["required"]):
        block = key.rpartition(".")[0]
        in_a_new_block = block and block not in released
        assert in_a_new_block or released.get(key, {}).get("required"), f"{key} was not required"


@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in RELEASES for name in release.recorded("configs")], ids=str
)
def test_a_config_means_the_same_and_has_the_same_hash(release, name):
    path = Path(__file__).parent / "configs" / name
    config = load_config(CONFIGS[path.stem.split("-")[0]], path)
    today = {"values": config.model_dump(mode="json", by_alias=True)}
    if isinstance(config, NightlyConfig):
        today["config_hash"] = config.digest()
        if config.labels and config.labels.missing == "skip":
            # The releases held `skip` as None.
            today["values"]["labels"]["missing"] = None
    assert departures(release.recorded("configs")[name], today) == []
