"""What a run's drift adds to its report."""

from dataclasses import replace

from evalspark._nightly.outcome import NightlyRun
from evalspark._present.page import Chapter, Page, PageTable


def drift_part(run: NightlyRun) -> Page:
    """Pieces for the run's page. What the gates found stays at its top, so the shifts in words go in a chapter."""
    if run.drift is None:
        return Page("", "")
    own, heading = run.drift._page(), str(run.drift.title)
    sizes, *distributions = own.chapters
    opening = Chapter(heading, [f"{own.facts[0]}.", *own.answers, *own.notices, *sizes.blocks], notebook=True)
    return replace(
        own,
        chapters=[opening, *(replace(each, title="Distributions of those columns") for each in distributions)],
        printed=[replace(table, title=heading, note="") for table in own.printed if isinstance(table, PageTable)],
    )
