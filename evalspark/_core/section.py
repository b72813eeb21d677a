"""What the blocks of a config are made of."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from evalspark._core.credentials import remember_credentials
from evalspark._core.options import Flag


class Section(BaseModel):
    """A block of a config. Unknown keys are errors, and a number may stand where text is expected."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _credentials_remembered(cls, block: object) -> object:
        """Only under `options` does a key's name mark a credential. Elsewhere, `token` may be a metric or a model."""
        for key, value in block.items() if isinstance(block, dict) else [(None, block)]:
            if key == "options" or isinstance(value, str):
                remember_credentials(value)
        return block

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """The flag of each key that is declared as `Annotated[..., Flag(...)]`."""
        return {key: one for key, field in cls.model_fields.items() for one in field.metadata if isinstance(one, Flag)}


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(_listed)]
