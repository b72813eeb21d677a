"""Refuse a score whose order of classes is contradicted by what the data says of itself.

A score has a number for each class, in the order of `classes`, or else for the labels 0, 1, 2 and so on. Read in
another order, a perfect model looks useless, and nothing in the numbers shows why.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from evalspark._core.errors import InputError, listing
from evalspark._core.names import name_key
from evalspark._core.notes import Note, NoteKind
from evalspark._kernels.spec import Spec
from evalspark._kernels.state.facts import Facts
from evalspark._tasks.classification.kernel import ClassReducer
from evalspark._tasks.columns import DataColumn, as_class, find_column
from evalspark._tasks.task import ModelColumns, Options

_UNSEEN = "__unknown"
"""The class that a StringIndexer adds for labels that it did not see."""
_WORDS_OF_ANY_SCORE = {"p", "pr", "prob", "proba", "probability", "score", "y"}


def names_of_scores(scores: Sequence[DataColumn]) -> list[str]:
    """The columns' names, or those that a VectorAssembler recorded for the numbers of one Vector."""
    if len(scores) > 1:
        return [each.name for each in scores]
    described = [each for group in scores[0].attributes.get("attrs", {}).values() for each in group]
    return [str(each.get("name")) for each in sorted(described, key=lambda each: each["idx"])]


def with_implied_classes(options: Options, columns: Sequence[DataColumn]) -> Options:
    """Where `classes` is not given: those of an ordered Categorical, or else those that the scores are named after."""
    if options.classes:
        return options
    label = find_column(columns, options.labels[0], "label")
    if len(label.order) > 1:
        models = [_in_order(model, label) for model in options.models]
        if None not in models:
            return replace(options, classes=label.order, models=tuple(filter(None, models)))
    for model in options.models:
        named = tuple(as_class(name, label) for name in model.scores)
        are_values = all(isinstance(value, label.value_type) for value in named) and not label.is_empty
        if are_values and 1 < len(named) == len(set(named)) and named != tuple(range(len(named))):
            return replace(options, classes=named)
    return options


def _in_order(model: ModelColumns, label: DataColumn) -> ModelColumns | None:
    """The model with its scores in the order of the label's categories, or None if nothing shows their order.

    scikit-learn sorts the classes whatever the categories say, so scores with no names could be in either order.
    """
    names, classes = list(model.scores), list(label.order)
    if named := len(names) > 1 and (_classes_named(names, classes, label) or _classes_mentioned(names, classes)):
        return replace(model, scores=tuple(names[named.index(value)] for value in classes))
    return model if not names or classes == sorted(classes) else None


def check_names(names: list[str], classes: Sequence[Any] | None, label: DataColumn) -> list[Note]:
    """Scores named `oak, elm` or `p_oak, p_elm` must be in the order of the classes."""
    expected = list(range(len(names)) if classes is None else classes)
    named = _classes_named(names, expected, label) or _classes_mentioned(names, expected)
    if not named or named == expected:
        return []
    # Names that count upwards may well be positions, which say nothing of the classes.
    if named in (list(range(len(names))), list(range(1, len(names) + 1))):
        name, taken = next((name, b) for name, a, b in zip(names, named, expected, strict=True) if a != b)
        wording = f"The scores follow the order of classes, not their names: {name!r} is taken as the score of class"
        return [Note(NoteKind.ORDER_OF_SCORES, f"{wording} {taken!r}.")]
    assumed = "by default the labels 0, 1 and so on" if classes is None else f"classes lists {listing(expected)}"
    raise InputError(
        f"The scores are named {listing(names)}, but are taken in the order of the classes: {assumed}. "
        f"Put them in that order, or give classes={named}."
    )


def _classes_named(names: list[str], classes: list[Any], label: DataColumn) -> list[Any] | None:
    """Each name's class, if the names are those of the classes, with or without a shared prefix and suffix."""
    keys = [_spelling(name) for name in names]
    by_key = {_spelling(str(value)): value for value in classes}
    for start in range(_shared_length(keys) + 1):
        for end in range(_shared_length([key[::-1] for key in keys]) + 1):
            stems = [key[start : len(key) - end] for key in keys]
            named = [by_key.get(stem, as_class(stem, label)) for stem in stems]
            if len(named) == len(classes) and set(named) == set(classes):
                return named
    return None


def _classes_mentioned(names: list[str], classes: list[Any]) -> list[Any] | None:
    """Each name's class by the words that tell it apart: `p_setosa` is Iris-setosa. One name may be such as `other`."""
    own = _own_words([str(value) for value in classes])
    by_words = {words: value for words, value in zip(own, classes, strict=True) if own.count(words) == 1}
    # Numbers may be positions.
    named = [by_words.get(words) if re.search(r"\D", "".join(words)) else None for words in _own_words(names)]
    left = [value for value in classes if value not in named]
    if len(names) != len(classes) or len(left) > 1 or named.count(None) != len(left):
        return None
    return [left[0] if value is None else value for value in named]


def _own_words(texts: list[str]) -> list[frozenset[str]]:
    """Each text's words, less those that all the texts have."""
    words = [_words(text) for text in texts]
    return [each - each.intersection(*words) for each in words]


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name_key(text)))


def _shared_length(texts: list[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))))


def _spelling(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name_key(name))


def require_order_of_tags(tags: Sequence[str], role: str, names: Sequence[str]) -> None:
    """The scores of `is_red, is_blue` cannot be `p_blue, p_red`."""
    wanted, given = _own_words(list(tags)), _own_words(list(names))
    if wanted != given and set(wanted) == set(given) and len(set(given)) == len(given):
        ordered = [names[given.index(words)] for words in wanted]
        raise InputError(
            f"{role} lists {listing(names)}, but is taken in the order of label: {listing(tags)}. "
            f"Put it in that order, as in {listing(ordered)}."
        )


def require_not_named_after(negative: Any, positive: Any, score: str) -> None:
    """A binary score named `p_stay` is not the probability of `churn`."""
    words = _words(score) - _WORDS_OF_ANY_SCORE
    is_named = isinstance(negative, str) and words == _words(negative) != _words(str(positive))
    if is_named and re.search(r"\D", "".join(words)):
        raise InputError(
            f"The score column {score!r} is named after the class {negative!r}, which is not the positive one. "
            "Use the positive class's score, or change positive. If the name misleads, rename the column."
        )


def label_indexes(
    columns: Sequence[DataColumn], label: DataColumn, classes: Sequence[Any] | None
) -> dict[str, tuple[Any, ...]]:
    """The columns that a StringIndexer made, and that would contradict the order if they were made from the label.

    Their metadata does not name their source, so the scan compares them with the label, row by row.
    """
    found = {}
    for column in columns:
        values = [as_class(value, label) for value in column.attributes.get("vals", []) if value != _UNSEEN]
        expected = list(range(len(values)) if classes is None else classes)
        comparable = column is not label and column.holds_numbers and len(values) > 1
        if comparable and values != expected[: len(values)]:
            found[column.name] = tuple(values)
    return found


def require_label_not_indexed(reducer: ClassReducer, spec: Spec, facts: Facts) -> None:
    for alias, classes in reducer.label_indexes.items():
        if not facts.tallies[alias]:
            index, label = spec.names[alias], spec.names["label"]
            raise InputError(
                f"Column {index!r} is {label!r} after a StringIndexer, which put the classes in the order "
                f"{listing(classes)}. A model that was fitted to it scores and predicts those indexes. Evaluate with "
                f"label={index!r}, or for a score alone give classes in that order. If the model was fitted to "
                f"{label!r} itself, drop {index!r}."
            )
