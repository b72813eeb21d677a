"""The part of a failed run's report that says why a metric moved, or how to find out."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from evalspark._explain.change.answer import answer, leading_entry
from evalspark._explain.change.page import slice_blocks, summary_table
from evalspark._nightly.explanations import COLUMN_TO_FILL_IN, CONFIG_TO_FILL_IN
from evalspark._nightly.outcome import Explanation
from evalspark._present.page import Block, Chapter, Command
from evalspark._present.wording import title

_TO_FILL_IN = {CONFIG_TO_FILL_IN: "a YAML file of this job's config", COLUMN_TO_FILL_IN: "a column to slice by"}


def chapters(explanations: Sequence[Explanation]) -> list[Chapter]:
    return [Chapter(f"Why {_subject(each)} moved", _blocks(each), notebook=True) for each in explanations]


def printed(explanations: Sequence[Explanation]) -> list[str]:
    lines = []
    for each in explanations:
        if each.change:
            found = answer(each.change)
            lines.append(f"  Why {_subject(each)} moved since {each.before}: {found.title} {found.text}")
        lines += [f"  {_invitation(each)}", f"    {each.command}"]
    return lines


def _subject(explanation: Explanation) -> str:
    return title(explanation.metric) + (f" of {explanation.model}" if explanation.model else "")


def _blocks(explanation: Explanation) -> list[Block]:
    how_to: list[Block] = [_invitation(explanation), Command(explanation.command)]
    if (change := explanation.change) is None:
        return how_to
    found = answer(change)
    return [
        replace(found, text=f"This is against the run of {explanation.before}. {found.text}"),
        *slice_blocks(change, leading_entry(change), f"slices of {_subject(explanation)} since {explanation.before}"),
        replace(summary_table(change), width="full") if len(change.summary) > 1 else None,
        *how_to,
    ]


def _invitation(explanation: Explanation) -> str:
    words = shlex.split(explanation.command)
    gaps = " and ".join(f"{word} for {meaning}" for word, meaning in _TO_FILL_IN.items() if word in words)
    ending = f", changing {gaps}:" if gaps else ":"
    if explanation.change:
        return f"For the same with intervals, from the rows of both runs, run this{ending}"
    return (
        f"Did {_subject(explanation)} move with the traffic or with the model? History alone cannot say. To find out "
        f"from the rows of this run and of {explanation.before}, run this{ending}"
    )
