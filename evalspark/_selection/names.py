"""The columns that selection adds to a user's rows. None may take the name of one of theirs."""

from collections.abc import Iterable

from evalspark.splits._spark.lookup import spare_names

[PREFIX] = spare_names(1)

FOLD = f"{PREFIX}_fold"
"""The row's roles in all folds."""
ESTIMATE = f"{PREFIX}_estimate"
"""What a model predicts: an amount, or a class's position among the classes."""
SCORE = f"{PREFIX}_score"
GROUP = f"{PREFIX}_group"
"""Predictions with the same value here are scored together."""


def unused(name: str, taken: Iterable[str]) -> str:
    """A name that users will see: `name`, with underscores added if it is taken. Spark ignores case."""
    lowered = {other.lower() for other in taken}
    while name.lower() in lowered:
        name += "_"
    return name
