"""Figures to findings: what counts as a problem, and what to do about it."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

from evalspark._core.errors import counted, listing
from evalspark._results.split_check import Finding
from evalspark.splits._questions import Overlap

_FEW_ROWS = 100
_FEW_KEYS = 20
_UNSEEN_SHARE = 0.01


def one_sided(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        message = f"Only one side has {listing(names)}. Prepare train and test in the same way."
        yield Finding("columns", names[0] if len(names) == 1 else None, "warning", len(names), message)


def not_compared(names: Sequence[str], why: str) -> Iterator[Finding]:
    if names:
        message = f"No distribution was compared for {listing(names)}. {why}"
        yield Finding("columns", names[0] if len(names) == 1 else None, "info", len(names), message)


def sizes(train_rows: int, test_rows: int) -> Iterator[Finding]:
    for side, rows in (("Train", train_rows), ("Test", test_rows)):
        if not rows:
            yield Finding("size", None, "error", 0, f"{side} has no rows. Check the split's cutoff or filters.")
        elif rows < _FEW_ROWS:
            effect = (
                f"an accuracy may be off by {min(0.98 / math.sqrt(rows), 1):.0%} either way"
                if side == "Test"
                else "the model will change much with the rows it happens to get"
            )
            message = f"{side} has only {counted(rows, 'row')}, so {effect}. Get more data, or use repeated k-fold."
            yield Finding("size", None, "warning", rows, message)


def keys(overlap: Overlap, name: str, missing: int, *, per_key: bool) -> Iterator[Finding]:
    if per_key and (new := overlap.test_units - overlap.shared_units):
        message = (
            f"Train has no row for {_part(new, overlap.test_units, 'value')} of the key {name!r} in test, so the "
            "model must answer those with no history."
        )
        yield Finding("shared_keys", name, "info", new, message)
    if overlap.shared_units and not per_key:
        message = (
            f"The key {name!r} has {counted(overlap.shared_units, 'value')} on both sides, in "
            f"{_part(overlap.shared_test_rows, overlap.test_rows, 'test row')}. A model can score well by recognising "
            "them. If it will meet new keys in use, split by this key. For a split by LastN, pass per_key=True."
        )
        yield Finding("shared_keys", name, "error", overlap.shared_units, message)
    if missing:
        message = f"The key {name!r} is null in {counted(missing, 'row')}, where a leak cannot be seen. Fill it in."
        yield Finding("shared_keys", name, "warning", missing, message)
    if overlap.test_units < _FEW_KEYS and overlap.test_rows >= _FEW_ROWS:
        message = (
            f"Test has only {counted(overlap.test_units, 'value')} of the key {name!r}, so its rows say less than "
            "their number suggests. Use k-fold by this key, and pass it to evaluate as cluster."
        )
        yield Finding("size", name, "warning", overlap.test_units, message)


def duplicates(rows: Overlap, content: Overlap | None, values: Sequence[float]) -> Iterator[Finding]:
    """`values` is how many different values each column of the content has."""
    if rows.shared_test_rows:
        message = (
            f"Train holds an exact duplicate of {_part(rows.shared_test_rows, rows.test_rows, 'test row')}, which "
            "rewards memorising. Drop duplicates first, or split with no key, which keeps them together."
        )
        yield Finding("duplicate_rows", None, "error", rows.shared_test_rows, message)
    if content and content.shared_test_rows > rows.shared_test_rows:
        suspect = _beyond_chance(rows, content, values)
        advice = (
            "If they are duplicates under new ids, drop them, or use the features as the key."
            if suspect
            else "The columns have few enough values for that to be chance."
        )
        message = (
            "Train holds a row with the same features and label as "
            f"{_part(content.shared_test_rows, content.test_rows, 'test row')}. {advice}"
        )
        yield Finding("duplicate_rows", None, "warning" if suspect else "info", content.shared_test_rows, message)


def _beyond_chance(rows: Overlap, content: Overlap, values: Sequence[float]) -> bool:
    """Whether rows match in features and label more often than coarse columns would by coincidence."""
    # By coincidence, a test row finds a twin in train about as often as a train row does.
    if content.shared_test_rows > 2 * content.test_rows * content.repeated_train_rows / content.train_rows + 10:
        return True
    # Copies that were split at random pass that test. They stand out only if some column is nearly unique.
    total = rows.train_units + rows.test_units
    variety = sum(math.log(min(max(count, 1), total)) for count in values)
    by_chance = math.exp(math.log(content.train_units * content.test_units) - variety)
    return max(values) > total / 2 and content.shared_units - rows.shared_units > 10 * by_chance + 2


def time_order(name: str, later_rows: int, train_rows: int, first_tested: datetime) -> Iterator[Finding]:
    if later_rows:
        message = (
            f"By {name!r}, the first test row ({first_tested.isoformat()}) is earlier than "
            f"{_part(later_rows, train_rows, 'train row')}, so the model learns from the future. "
            "Use TimeHoldout or MovingWindow."
        )
        yield Finding("time_order", name, "error", later_rows, message)


def order_within_keys(name: str, later_rows: int, train_rows: int) -> Iterator[Finding]:
    if later_rows:
        message = (
            f"By {name!r}, a test row of the same key is earlier than {_part(later_rows, train_rows, 'train row')}, "
            "so the model learns from that key's future. Use LastN."
        )
        yield Finding("time_order", name, "error", later_rows, message)


def unseen(name: str, values: Overlap, train_rows: int, test_rows: int, examples: Sequence[str]) -> Iterator[Finding]:
    if not (rows := values.test_rows - values.shared_test_rows):
        return
    # Good and Turing: a fresh sample meets new categories about as often as train has categories seen only once.
    expected = (values.train_rows - values.repeated_train_rows) / train_rows * test_rows
    surprising = rows > max(2 * expected, expected + 4 * math.sqrt(expected + 1))
    message = (
        f"The feature {name!r} has {counted(values.test_units - values.shared_units, 'value')} unseen in train, "
        f"{f'such as {examples[0][:60]!r}, ' if examples else ''}in {_part(rows, test_rows, 'test row')}. "
        "Make sure that its encoder handles new values."
    )
    severity = "warning" if surprising and rows / test_rows >= _UNSEEN_SHARE else "info"
    yield Finding("unseen_categories", name, severity, rows / test_rows, message)


def _part(count: int, total: int, noun: str) -> str:
    share = count / total
    return f"{count:,} of {counted(total, noun)} ({f'{share:.1%}' if share >= 0.001 else 'under 0.1%'})"
