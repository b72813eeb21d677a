"""Check two tables' columns, and run the scans that compare them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
import pyarrow as pa

from evalspark._core.errors import InputError
from evalspark._core.ledger import Ledger
from evalspark._engine import job
from evalspark._engine.layout import lay_out
from evalspark._engine.table import FirstStage, Table, scan_together
from evalspark._explain.drift import kernel
from evalspark._explain.drift.kernel import CURRENT, REFERENCE, CategoryCounts, DriftColumn, Profile, RangeGap
from evalspark._explain.drift.result import CATEGORY, NUMBER, TIME, ColumnDrift, Drift
from evalspark._explain.drift.shifts import Presence, of_categories, of_numbers
from evalspark._io.readers.spellings import apart_by_zeros
from evalspark._kernels.spec import CHANGED
from evalspark._kernels.stages import Stage
from evalspark._tasks.columns import DataColumn, as_class, find_column
from evalspark._tasks.projection import Projection

_SIDES = {REFERENCE: "reference", CURRENT: "current"}
_MOST_VALUES_HELD = 100_000_000


@dataclass(frozen=True)
class ColumnPair:
    """One column in both tables. The lists have the reference first."""

    alias: str
    name: str
    columns: list[DataColumn]
    kinds: list[str]

    def watched(self, side: int) -> DriftColumn:
        bits = [column.type.bit_width for column in self.columns if pa.types.is_floating(column.type)]
        # Otherwise a float32's 0.1 and a float64's would be two values.
        coarser = min(bits, default=64) if self.kinds == [NUMBER, NUMBER] else 64
        return DriftColumn(self.alias, self.name, self.kinds[side] == CATEGORY, coarser)

    def categories(self, side: int, profile: Profile) -> Counter[str] | None:
        """The rows of each category, or None if there are too many.

        One stray word makes a CSV column text. Its `True` and `2.0` must still match the other table's values, and
        so must booleans where the other table has 0 and 1. The code `02` is still not the integer 2.
        """
        counted, other = profile.categories.get(self.alias, CategoryCounts(Counter())).rows, self.columns[1 - side]
        types = (self.columns[side].value_type, other.value_type)
        if counted is None or types not in ((str, bool), (str, float), (str, int), (bool, int), (bool, float)):
            return counted
        respelt: Counter[str] = Counter()
        for text, rows in counted.items():
            is_code = types == (str, int) and not text.endswith(".0")
            respelt[text if is_code else kernel.spelt(as_class(text, other))] += rows
        return respelt

    def require_one_spelling(self) -> None:
        """Each text file gets its types alone, so the version 1.1 of one and the 1.10 of the other are both 1.1."""
        before, now = (column.attributes.get("spellings", []) for column in self.columns)
        if twins := apart_by_zeros([*before, *now]):
            raise InputError(
                f"The column {self.name!r} has {twins[0]!r} in one table and {twins[1]!r} in the other. If those are "
                "two values, as versions are, name it in categories. If they are one number, write it one way."
            )

    def kind(self, profiles: Sequence[Profile]) -> str:
        """A side with no values has no say, as its type is an accident: pandas makes such a column float."""
        kinds = {kind for kind, profile in zip(self.kinds, profiles, strict=True) if profile.present.get(self.alias)}
        if len(kinds) > 1:
            raise InputError(
                f"The column {self.name!r} has type {self.columns[CURRENT].type_name} in the current data and "
                f"{self.columns[REFERENCE].type_name} in the reference. Give both one type, or name it in categories "
                "to compare its values as they are written."
            )
        return kinds.pop() if kinds else self.kinds[REFERENCE]


@dataclass(frozen=True)
class ColumnComparison:
    """A column's figures, and the counts behind them that a check of a split also needs."""

    drift: ColumnDrift
    categories: list[Counter[str]]
    """Each side's rows in each category. Empty for numbers, and if there are too many categories."""
    distinct: int
    """How many different numbers the reference has."""


class DriftJob:
    """Making one checks the columns, and reads no row."""

    def __init__(self, reference: Table, current: Table, columns: Sequence[str], categories: Collection[str]) -> None:
        self._tables, self._notes = [reference, current], [*current.notes, *reference.notes]
        self.pairs = []
        for position, name in enumerate(columns):
            found = [_found(table, name, _SIDES[side]) for side, table in enumerate(self._tables)]
            kinds = [CATEGORY, CATEGORY] if name in categories else [_kind(*found), _kind(*found[::-1])]
            self.pairs.append(ColumnPair(f"c{position}", name, found, kinds))
            self.pairs[-1].require_one_spelling()

    def run(self, title: str | None = None) -> Drift:
        """A table with no rows leaves the figures undefined."""
        shifts = [comparison.drift for comparison in self.compare()]
        rows, engine = [profile.rows for profile in self._profiles], self._tables[CURRENT].engine
        ledger = {name: self._tables[side].ledger + Ledger(evaluated=rows[side]) for side, name in _SIDES.items()}
        return Drift(rows[CURRENT], rows[REFERENCE], shifts, engine, self._notes, title, ledger)

    def repeat_as_categories(self, position: int) -> None:
        """Compare one of the columns a second time, after the others but in the same scans."""
        self.pairs.append(replace(self.pairs[position], alias=f"c{len(self.pairs)}", kinds=[CATEGORY, CATEGORY]))

    def compare(self) -> list[ColumnComparison]:
        profiles = self._profiles if self.pairs else []
        kinds = {pair.alias: pair.kind(profiles) for pair in self.pairs}
        gaps: dict[str, list[RangeGap]] = {}
        for pairs in self._sorted_at_once([pair for pair in self.pairs if kinds[pair.alias] != CATEGORY], profiles):
            gaps |= self._sort(pairs, profiles)
        return [_compared(pair, kinds[pair.alias], profiles, gaps.get(pair.alias, [])) for pair in self.pairs]

    @cached_property
    def _profiles(self) -> list[Profile]:
        return [self._profile(side) for side in _SIDES]

    def _profile(self, side: int) -> Profile:
        columns = [pair.watched(side) for pair in self.pairs]
        profile = partial(kernel.profile_rows, columns, job.SIZES)
        return self._tables[side].reduce(_projection(self.pairs, side), profile, Profile())

    def _sorted_at_once(self, pairs: list[ColumnPair], profiles: Sequence[Profile]) -> list[list[ColumnPair]]:
        """Spark spills a shuffle to disk. This process holds it in memory, so it takes a few columns at a time."""
        if not pairs or not all(profile.rows for profile in profiles):
            return []
        if self._tables[CURRENT].engine == "spark":
            return [pairs]
        step = max(1, _MOST_VALUES_HELD // sum(profile.rows for profile in profiles))
        return [pairs[start : start + step] for start in range(0, len(pairs), step)]

    def _sort(self, pairs: Sequence[ColumnPair], profiles: Sequence[Profile]) -> dict[str, list[RangeGap]]:
        """What the ranges of each of these columns found, by its alias."""
        both = profiles[REFERENCE].merged(profiles[CURRENT])
        assert both.sample is not None
        sources = [both.sample.keys[:, [self.pairs.index(pair)]] for pair in pairs]
        tracks, partitions = lay_out(np.array([both.rows]), np.zeros(1), both.sample, sources, job.SIZES)
        tables = []
        for side, table in enumerate(self._tables):
            columns = [pair.watched(side) for pair in pairs]
            sort = Stage(partial(kernel.sort_side, side, columns, tracks, partitions, job.SIZES), partitions[-1] + 1)
            tables.append(FirstStage(table, _projection(pairs, side), sort))
        gaps: dict[str, list[RangeGap]] = {pair.alias: [] for pair in pairs}
        for gap in cast(list[RangeGap], scan_together(tables, [Stage(kernel.compare_ranges)])):
            gaps[pairs[gap.source].alias].append(gap)
        for alias, own in gaps.items():
            if any(sum(gap.rows[side] for gap in own) != profiles[side].present[alias] for side in _SIDES):
                raise InputError(CHANGED)
        return gaps


def _found(table: Table, name: str, side: str) -> DataColumn:
    try:
        column = find_column(table.columns, name, "drift")
    except InputError as error:
        raise InputError(f"In the {side} data: {error}") from None
    if not column.holds_values:
        raise InputError(
            f"The column {column.name!r} has type {column.type_name} in the {side} data, but must hold text, numbers, "
            "booleans or times. Make a column of each part that you want to watch."
        )
    return column


def _kind(column: DataColumn, other: DataColumn) -> str:
    """Booleans are categories, unless the other table has them as the numbers 0 and 1."""
    if column.value_type is bool:
        return NUMBER if other.value_type in (int, float) else CATEGORY
    return NUMBER if column.holds_numbers else TIME if pa.types.is_temporal(column.type) else CATEGORY


def _projection(pairs: Sequence[ColumnPair], side: int) -> Projection:
    return Projection({pair.alias: pair.columns[side] for pair in pairs}, {}, (), 0)


def _compared(pair: ColumnPair, kind: str, profiles: Sequence[Profile], gaps: list[RangeGap]) -> ColumnComparison:
    rows, present = zip(*((each.rows, each.present.get(pair.alias, 0)) for each in profiles), strict=True)
    presence = Presence(np.array(rows), np.array(present))
    if kind != CATEGORY:
        return ColumnComparison(of_numbers(pair.name, kind, presence, gaps), [], sum(gap.distinct for gap in gaps))
    before, now = counted = [pair.categories(side, profiles[side]) for side in _SIDES]
    listed = [] if before is None or now is None else [before, now]
    return ColumnComparison(of_categories(pair.name, presence, counted), listed, 0)
