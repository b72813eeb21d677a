"""The report of `evalspark disparity`: every slicing's groups against a reference."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from evalspark._core.errors import InputError, counted
from evalspark._present import cautions, wording
from evalspark._present.gaps import GapSection, largest_gap
from evalspark._present.overview import Overview
from evalspark._present.page import Chapter, Notice, Page
from evalspark._results.disparity import disparity, respelt, slicings_of
from evalspark._results.evaluation import Evaluation
from evalspark._results.plain_data import to_plain
from evalspark._results.reportable import Reportable


class DisparityReport(Reportable):
    """`references` are the names of slices, of which each slicing may have one."""

    def __init__(self, result: Evaluation, references: Sequence[str]) -> None:
        self._result, self.title = result, result.title
        references = [respelt(result, name) for name in references]
        for name in references:
            result.slice(name)  # Raises, with the names that are near.
        self._slicings = []
        for groups in slicings_of(result).values():
            named = [each.name for each in groups.slices if each.name in references]
            if len(named) > 1:
                raise InputError(f"The groups by {groups.by} can have one reference, not {wording.joined(named)}.")
            self._slicings.append(groups.against(named[0]) if named else groups)
        self.table = pd.concat([disparity(result, groups, None) for groups in self._slicings], ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self._result._opening("disparity"),
            "options": self._result.options,
            "disparity": to_plain(self.table),
        }

    def _joint_gaps(self) -> Iterator[Notice]:
        for name, rates in self._result._task.joint_rates:
            for row in (
                self.table[self.table["metric"] == name].dropna(subset="value").nlargest(1, "value").itertuples()
            ):
                interval = wording.span(row.lower, row.upper)
                text = (
                    f"That is the wider of the gaps in {wording.joined(rates)} between {row.slice} and {row.reference}"
                )
                heading = f"The widest gap in {name.replace('_', ' ')} is {wording.number(row.value)}."
                yield Notice(heading, f"{text}{interval and f' ({interval})'}.", "info")

    def _page(self) -> Page:
        result, own = self._result, Overview(self._result)
        metrics = own.wanted if own.options["metrics"] else own.task.rates or own.headlines
        shown = [GapSection(groups, metrics, result.confidence) for groups in self._slicings]
        return Page(
            "Gaps between groups",
            f"Gaps between groups in {counted(result.rows, 'row')}",
            own.facts(),
            [*largest_gap(shown, metrics, result.confidence), *self._joint_gaps()],
            notices=[*cautions.about_model(own), *cautions.about_notes(result.notes)],
            left_out=cautions.about_rows(result),
            chapters=[Chapter(f"By {each.groups.by}", each.blocks()) for each in shown],
            printed=[each.table() for each in shown],
            interval_name=wording.level(result.confidence),
        )
