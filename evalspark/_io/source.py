"""Where a job's rows are, and what the job does with their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from pydantic import Field, StrictBool, field_validator, model_validator

from evalspark._core.names import name_key
from evalspark._core.section import OneOrMore, Section

_ROLES = ("others", "keys", "categories", "groups", "join_keys", "times", "classes", "numbers", "lists")


@dataclass(frozen=True)
class Retrieval:
    """In a ranking task, a label that matches no prediction is something that the model missed."""

    query: tuple[str, ...]
    """The columns that a query's candidates share. With none, each row is a query."""
    of_query: tuple[str, ...]
    """Slices, weights and clusters. A query with no results takes them from its labels."""
    counts_misses: bool = True


@dataclass(frozen=True)
class Uses:
    """What a job does with its input's columns. Text files have no types, so this settles how they are read."""

    numbers: tuple[str, ...] = ()
    """Must be numbers: scores, weights, a regression's label."""
    classes: tuple[str, ...] = ()
    """Hold values of one set of classes: the label and hard predictions."""
    times: tuple[str, ...] = ()
    """Must be dates or times."""
    others: tuple[str, ...] = ()
    """Features, which are numbers if all their values are."""
    groups: tuple[str, ...] = ()
    """Slices, whose values are names: version 1.10 is not 1.1."""
    keys: tuple[str, ...] = ()
    """Tell units apart, as a split's key or a cluster does. They are numbers only where nothing is lost by it."""
    join_keys: tuple[str, ...] = ()
    """Are compared with another input's. They stay text unless all are whole numbers."""
    lists: tuple[str, ...] = ()
    """Hold an array of items in each row, such as tags."""
    only: bool = False
    """The job reads no other column, so the rest need not be examined."""
    copies: bool = False
    """The job writes the rows out again, so every column has to read back as it was written."""
    binnable: tuple[str, ...] = ()
    """Those of the groups that the job bins if they are numbers. They are numbers where nothing is lost by it."""
    ranked: tuple[str, ...] = ()
    """Those of the lists whose order matters."""
    categories: tuple[str, ...] = ()
    """Hold names whose shares are compared with another input's. They stay text unless all are whole numbers."""
    compares: bool = False
    """The job compares its features' values, as drift does, so 2.5 and 2.50 must stay apart."""
    labels: tuple[str, ...] = ()
    """Hold the label. A table of labels supplies them."""
    retrieval: Retrieval | None = None

    def __or__(self, more: "Uses") -> "Uses":
        both = {name: own + vars(more)[name] for name, own in vars(self).items() if isinstance(own, tuple)}
        copies, compares = self.copies or more.copies, self.compares or more.compares
        both["retrieval"] = self.retrieval or more.retrieval
        return replace(self, **both, only=self.only and more.only, copies=copies, compares=compares)

    def binning_all_but(self, categories: list[str]) -> "Uses":
        kept = set(map(name_key, categories))
        return replace(self, binnable=tuple(name for name in self.groups if name_key(name) not in kept))

    def roles(self) -> dict[str, str]:
        """The role of each column, by its `name_key`. Of several roles, the later one in `_ROLES` decides."""
        return {name_key(name): role for role in _ROLES for name in getattr(self, role)}

    def narrowed(self, columns: Sequence[str]) -> "Uses":
        """For a job that reads these columns alone, in the roles that they have here."""
        kept = set(map(name_key, columns))
        roles: dict[str, Any] = {
            role: tuple(name for name in getattr(self, role) if name_key(name) in kept) for role in _ROLES
        }
        return replace(self, **roles, only=True)

    def needs(self, column: str) -> bool:
        return not self.only or name_key(column) in map(name_key, self.names())

    def names(self) -> tuple[str, ...]:
        typed = self.numbers + self.classes + self.lists + self.times
        return typed + self.others + self.groups + self.keys + self.categories + self.join_keys


class Fill(Section):
    fill: Any


class LabelMatching(Section):
    """How labels in a table of their own meet their predictions."""

    key: OneOrMore[str] = Field(default_factory=list)
    missing: Fill | Literal["skip"] | None = None
    """For a prediction with no label. By default it is skipped, but a ranking's candidate is not relevant."""
    latest: str | None = None
    """Of a key's label rows that differ, the one that is last by this column wins."""

    @field_validator("missing", mode="before")
    @classmethod
    def _skip_or_fill(cls, value: object) -> object:
        fill = value.get("fill", 0) if isinstance(value, Mapping) else None
        if value not in ("skip", None) and not isinstance(fill, str | int | float):
            raise ValueError(f"Give skip, or the label to assume, as in {{fill: 0}}, not {value!r}.")
        return value


class InputConfig(LabelMatching):
    """Where the rows are, and how to read them."""

    path: str | None = None
    table: str | None = None
    sql: str | None = None
    format: str | None = None
    options: dict[str, StrictBool | str] = Field(default_factory=dict)
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header_line: int | None = Field(None, ge=1)
    missing_values: OneOrMore[str] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    label_case: Literal["keep", "lower"] | None = None
    list_separator: str | None = Field(None, min_length=1, max_length=1)
    on_malformed: Literal["error", "drop"] = "error"
    where: dict[str, Any] = Field(default_factory=dict)
    labels: "InputConfig | None" = None

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> "InputConfig":
        given = [name for name in ("path", "table", "sql") if getattr(self, name)]
        if not given:
            raise ValueError("Name the input: a path, --table or --sql (in a config, path:, table: or sql:).")
        if len(given) > 1:
            raise ValueError(f"Give one input, not {' and '.join(given)}.")
        if (self.format and not self.path) or (self.options and self.sql):
            raise ValueError("A format applies only to a path, and options only to a path or table. Leave them out.")
        return self


class LabelledJob(Section):
    """The config of a command, which may name the labels of its inputs in a block, as a nightly job does."""

    inputs: ClassVar[tuple[str, ...]] = ("input",)

    @model_validator(mode="before")
    @classmethod
    def _labels_block(cls, config: Any) -> Any:
        if not (isinstance(config, dict) and isinstance(block := config.get("labels"), Mapping)):
            return config
        matching = {"labels" if name == "input" else name: value for name, value in block.items()}
        joined = {name: value for name, value in config.items() if name != "labels"}
        for name in cls.inputs:
            rows = {"path": config[name]} if isinstance(config.get(name), str) else config.get(name) or {}
            joined[name] = {**matching, **rows}
        return joined


class InputJob(LabelledJob):
    """The config of a command that reads one input."""

    input: InputConfig
