"""The lists of flags in docs/reference/commands.md, from the commands as `--help` shows them."""

import inspect
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import typer

from evalspark._cli.flags import JOB_FLAGS, InputFlags, option_flags
from evalspark._cli.main import _application
from evalspark._cli.outputs import ResultOutput
from evalspark._cli.split_config import SplitterConfig
from evalspark._core.options import Flag, Spelling
from scripts.reference.text import as_code, paragraphs


class ShownFlag(NamedTuple):
    name: str
    usage: str
    help: str


def flag_names(flags: Mapping[str, Flag]) -> dict[str, str]:
    """By key, what the user types. An argument with no flag goes by its placeholder."""
    return {
        key: str(flag.placeholder) if flag.spelling is Spelling.POSITIONAL else flag.name_for(key)
        for key, flag in flags.items()
    }


INPUT_FLAGS = get_args(InputFlags)[1].flags
# The flags that commands share, and the command that they are described from.
_SHARED = {
    "input": ("evaluate", ["--config", *flag_names(INPUT_FLAGS | JOB_FLAGS.flags).values()]),
    "evaluation": ("evaluate", [*flag_names(option_flags("evaluate").flags).values()]),
    "output": ("evaluate", [*flag_names(ResultOutput.flags()).values(), "--json"]),
    "splitter": ("split", [*flag_names(SplitterConfig.flags()).values()]),
}


def parts() -> dict[str, str]:
    commands = typer.main.get_command(_application([])).commands  # type: ignore[attr-defined]
    flags = {name: [shown(each, command) for each in command.params] for name, command in commands.items()}
    shared = {
        group: [flag for flag in flags[command] if flag.name in names] for group, (command, names) in _SHARED.items()
    }
    sections = [section(name, commands[name].help, flags[name], shared) for name in commands]
    return {"commands": paragraphs(*sections)} | {group: listed(members) for group, members in shared.items()}


def shown(parameter: Any, command: Any) -> ShownFlag:
    if parameter.param_type_name == "argument":
        # Older versions of Typer lose an argument's help, so it is read from the declaration.
        _, declared = get_args(inspect.signature(command.callback).parameters[parameter.name].annotation)
        return ShownFlag(parameter.metavar, parameter.metavar, declared.help)
    spellings = "/".join(parameter.opts + parameter.secondary_opts)
    return ShownFlag(parameter.opts[0], f"{spellings} {parameter.metavar or ''}".strip(), parameter.help)


def section(command: str, help: str, flags: list[ShownFlag], shared: dict[str, list[ShownFlag]]) -> str:
    """A command is said to take a group if it has over a third of the group's flags."""
    taken = {group: members for group, members in shared.items() if 3 * len({*members} & {*flags}) > len(members)}
    in_groups = [flag for members in taken.values() for flag in members]
    lacking = [flag.name for flag in in_groups if flag.name not in {each.name for each in flags}]
    summary = help.split("\n\n")[0]
    if taken:
        *links, last = (f"[{group}](#{group}-flags)" for group in taken)
        groups = f"{', '.join(links)} and {last}" if links else last
        summary += f" It takes the {groups} flags" + (f", except {as_code(lacking)}." if lacking else ".")
    return paragraphs(f"### {command}", summary, listed([flag for flag in flags if flag not in in_groups]))


def listed(flags: list[ShownFlag]) -> str:
    return "\n".join(f"- `{flag.usage}`: {with_code_spans(flag.help)}" for flag in flags)


def with_code_spans(help: str) -> str:
    """Flags and quoted examples become code, in which Markdown leaves `<` and `*` alone."""
    return re.sub(r"(?<!\w)('[^']+'|--[a-z-]+)", r"`\1`", help)
