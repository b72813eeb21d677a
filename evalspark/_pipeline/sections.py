"""The config blocks that commands share: `input:` and `evaluate:`."""

import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from evalspark._pipeline.config import OneOrMore, Section, WrittenNumber


def _as_written(value: object) -> object:
    """Only the label column's type says whether 1.10 is a number or a name."""
    return str(value) if isinstance(value, WrittenNumber) else value


ClassValue = Annotated[StrictBool | StrictInt | StrictFloat | str, BeforeValidator(_as_written)]


def name_key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return unicodedata.normalize("NFC", name).strip().lower()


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
    """Keys and features, which take whichever type fits all their values."""
    groups: tuple[str, ...] = ()
    """Slices, whose values are names: version 1.10 is not 1.1."""
    only: bool = False
    """The job reads no other column, so the rest need not be examined."""

    def __or__(self, more: "Uses") -> "Uses":
        return Uses(
            self.numbers + more.numbers,
            self.classes + more.classes,
            self.times + more.times,
            self.others + more.others,
            self.groups + more.groups,
            self.only and more.only,
        )

    def names(self) -> tuple[str, ...]:
        return self.numbers + self.classes + self.times + self.others + self.groups


class InputConfig(Section):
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
    on_malformed: Literal["error", "drop"] = "error"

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


class ModelColumns(Section):
    """One model of a comparison, spelt out."""

    score: str | list[str] | None = None
    prediction: str | None = None
    threshold: float | None = None


def _each(columns: str | list[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else columns or []


def _off_is_none(value: object) -> object:
    return None if value is False or value in ("off", "no", "none") else value


class CommonOptions(Section):
    """The options of `es.evaluate` that do not name a model's output."""

    task: Literal["binary", "multiclass", "regression"]
    label: str
    weight: str | None = None
    positive: ClassValue | None = None
    classes: list[ClassValue] | None = None
    threshold: float | None = None
    metrics: OneOrMore[str] | None = None
    charts: bool | None = None
    custom: dict[str, str] | None = None
    slices: OneOrMore[str | list[str]] | None = None
    costs: dict[str, float] | list[list[float]] | None = None
    on_invalid: Literal["error", "drop"] = "error"
    baseline: bool = True
    confidence: Annotated[Annotated[float, Field(gt=0, lt=1)] | None, BeforeValidator(_off_is_none)] = 0.95
    cluster: str | list[str] | None = None
    seed: int = 0

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments for the library."""
        return self.model_dump(exclude_none=True) | {"confidence": self.confidence}

    def uses(self) -> Uses:
        shared = Uses(
            numbers=(self.weight,) if self.weight else (),
            others=tuple(_each(self.cluster)),
            groups=tuple(name for entry in self.slices or [] for name in _each(entry)),
            only=not self.custom,
        )
        return shared | self._like_label(self.label)

    def _like_label(self, *names: str) -> Uses:
        return Uses(numbers=names, only=True) if self.task == "regression" else Uses(classes=names, only=True)


class EvaluateOptions(CommonOptions):
    """One model (`score`, `prediction`) for `es.evaluate`, or `models` and `champion` for `es.compare`."""

    score: str | list[str] | None = None
    prediction: str | None = None
    models: dict[str, str | list[str] | ModelColumns] | None = None
    champion: str | None = None

    @model_validator(mode="after")
    def _one_model_or_several(self) -> "EvaluateOptions":
        if self.models is not None and (self.score or self.prediction):
            raise ValueError("Give score and prediction for one model, or models for several, not both.")
        if self.models is None and self.champion:
            raise ValueError("A champion is one of several models. Give models too, or leave champion out.")
        return self

    def uses(self) -> Uses:
        uses = super().uses()
        for model in (self.models or {"": ModelColumns(score=self.score, prediction=self.prediction)}).values():
            spelt = model if isinstance(model, ModelColumns) else ModelColumns(score=model)
            uses |= Uses(numbers=tuple(_each(spelt.score)), only=True)
            if spelt.prediction:
                uses |= self._like_label(spelt.prediction)
        return uses
