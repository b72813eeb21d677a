"""A nightly run: the verdict, what failed, the trend, the slices that moved, and then the night's own evaluation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evalspark._core.errors import counted
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.verdicts import FAIL, INCONCLUSIVE, WARN, WORST_FIRST, Check, GateOutcome
from evalspark._nightly.history.records import OVERALL, PROVISIONAL, drift_metric
from evalspark._nightly.outcome import NightlyRun
from evalspark._nightly.pages import explanations
from evalspark._nightly.pages.drift import drift_part
from evalspark._nightly.pages.timeline import TONES, trend_charts
from evalspark._present import drawing, wording
from evalspark._present.page import Block, Cell, Chapter, Notice, Page, PageTable, Tile, Tone

_MOST_CHECKS, _MOST_MOVERS = 15, 10


def page(run: NightlyRun) -> Page:
    night, drift = Page("", "") if run.result is None else run.result._page(), drift_part(run)
    outcomes = sorted(run._outcomes, key=lambda outcome: WORST_FIRST.index(outcome.status))
    failed = [outcome for outcome in outcomes if outcome.status == FAIL]
    start, end = run.window
    facts = [f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} {end.tzinfo}"]
    facts += [f"{key}: {value}" for key, value in run.tags.items()]
    trends = trend_charts(run._context.trend, partial(_limits, run), "trend of ")
    bars = f"Bars are each run's {wording.level(run._context.confidence)}."
    leading = [outcome for outcome in outcomes if outcome.no_fall_found] if run.no_fall_found else run._alarms
    others = [f"  {run._status_of(each):<18}  {each.gate}: {each.message}" for each in outcomes if each not in leading]
    warnings = [Notice("History was rewritten.", run.replaced, "error")] if run.replaced else []
    if run.caught_up:
        failures = [date for date, verdict in run.caught_up.items() if verdict in (FAIL, "error")]
        text = f"{wording.joined(failures, 3)} failed or broke." if failures else "None failed."
        title = f"Also judged {counted(len(run.caught_up), 'earlier date')} whose labels had settled."
        warnings.append(Notice(title, text, "error" if failures else "info"))
    return replace(
        night,
        title=f"{run.status}: {run.name}, {run.date}",
        line=f"{run.name} {run.date}: {run.status} ({run._summary()}; {run._size()})",
        facts=[*facts, f"config {run.config_hash}"],
        left_out=run._left_out(),
        answers=[*(_answer(run, outcome) for outcome in leading), *_about_waiting(run)],
        tiles=[
            Tile("Status", run.status, [run._summary()], TONES[run.status]),
            _rows(run),
            *(night.tiles or drift.tiles)[:2],
        ],
        notices=[*warnings, *(Notice("Note:", note, "info") for note in run.notes)],
        chapters=[
            Chapter("Failed gates", [_checks(outcome) for outcome in failed], notebook=True),
            Chapter("Gates that warned", [_checks(each) for each in outcomes if each.status == WARN], notebook=True),
            *explanations.chapters(run._explanations),
            Chapter("All gates", _gates(run, outcomes), notebook=True),
            Chapter("Trend", [None if run.result is None else bars, *trends]),
            Chapter("Slices that moved most", _movers(run._context.movement)),
            *drift.chapters,
            Chapter("This run's evaluation", [*night.answers, *night.notices]),
            *(replace(chapter, notebook=False) for chapter in night.chapters),
        ],
        printed=[
            *others,
            *explanations.printed(run._explanations),
            *drift.printed,
            run.report_path and f"  Report: {run.report_path}",
        ],
        metrics={**night.metrics, **drift.metrics, "failed_gates": len(failed)},
        frames={**night.frames, **drift.frames, "gates": run.gates, "checks": run.checks},
    ).titled(None if run.result is None else run.result.title)


def _answer(run: NightlyRun, outcome: GateOutcome) -> Notice:
    status = run._status_of(outcome)
    title = f"{'No fall found' if outcome.no_fall_found else status}: {outcome.gate}."
    return Notice(title, f"Figures: {outcome.message}.", TONES[status])


def _about_waiting(run: NightlyRun) -> list[Notice]:
    notices = [Notice("Labels are overdue.", run.overdue)] if run.overdue else []
    if run.state == PROVISIONAL:
        notices.append(Notice("This run is provisional.", "Only what needs no label was judged.", "info"))
    return notices


def _rows(run: NightlyRun) -> Tile:
    evaluated, dropped = run._ledger.evaluated, run._ledger.invalid
    if not evaluated:
        return Tile("Rows in the window", f"{run.window_rows:,}", [f"{run.labelled_rows:,} labelled so far"])
    details = [f"of {run.window_rows:,} in the window"]
    if run.labelled_rows < run.window_rows:
        details.append(f"{wording.percent(run.labelled_rows / run.window_rows)} had a label")
    if dropped:
        details.append(f"{dropped:,} dropped as invalid")
    return Tile("Rows evaluated", f"{evaluated:,}", details)


def _limits(run: NightlyRun, metric: str, of_class: str | None, place: str) -> list[float]:
    return [
        limit
        for outcome in run._outcomes
        if not outcome.gate.ratio_to
        and any(_series(outcome.gate, check) == (metric, of_class, place) for check in outcome.checks)
        for limit in (outcome.gate.min, outcome.gate.max)
        if limit is not None
    ]


def _series(gate: Gate, check: Check) -> tuple[str, str | None, str]:
    """The metric, class and slice under which history has the check's value."""
    if gate.column:
        return drift_metric(gate.metric, check.slice), None, OVERALL
    return gate.metric, gate.class_, check.slice


def _gates(run: NightlyRun, outcomes: Sequence[GateOutcome]) -> list[PageTable]:
    """A row for each gate, and then the checks of those that could not decide."""
    rows = [
        (str(each.gate), Cell(run._status_of(each), tone=TONES[run._status_of(each)]), each.message)
        for each in outcomes
    ]
    undecided = [outcome for outcome in outcomes if outcome.status == INCONCLUSIVE]
    note = "A gate that cannot decide does not fail the run, and is stored as inconclusive." if undecided else ""
    details = [replace(_checks(outcome), open_rows=0) for outcome in undecided if len(outcome.checks) > 1]
    return [PageTable(["Gate", "Outcome", "Figures"], rows, note=note, text_columns=(0, 1, 2)), *details]


def _checks(outcome: GateOutcome) -> PageTable:
    """The checks that decided a gate."""
    gate = outcome.gate
    deciding = [check for check in outcome.checks if check.status == outcome.checks[0].status]
    notes = []
    if any(not math.isnan(check.lower) for check in deciding):
        over = f", taken over all {len(outcome.checks):,} checks" if len(outcome.checks) > 1 else ""
        notes.append(f"Small print is the {wording.level(gate.confidence)}{over}.")
    if len(outcome.reference_dates) > 1:
        first, *_, last = outcome.reference_dates
        notes.append(f"The reference is the median of {len(outcome.reference_dates)} runs from {first} to {last}.")
    if references := dict.fromkeys(check.ratio_to for check in deciding if check.ratio_to):
        notes.append(f"Ratios are to {wording.joined(list(references))}.")
    if outcome.skipped:
        notes.append(f"{counted(outcome.skipped, 'check')} had under {gate.min_rows:,} rows, and did not count.")
    table = _figures(deciding[:_MOST_CHECKS], gate)
    if gate.column:
        table = replace(table, header=["Column", *table.header[1:]])
    return replace(table, title=str(gate), note=" ".join(notes), total=len(deciding), source="the JSON verdict")


def _figures(checks: Sequence[Check], gate: Gate) -> PageTable:
    metric = gate.metric
    more = ["Reference", "Ratio"] if gate.ratio_to else ["Reference", "Worse by"] if gate.relative else []
    rows: list[list[str | Cell]] = []
    for check in checks:
        figures = [wording.number(check.value, metric)]
        unit = "" if gate.ratio_to else metric
        if more:
            figures += wording.numbers(metric, check.reference)
            figures += wording.numbers(unit, check.ratio if gate.ratio_to else check.regression)
        tone: Tone | None = "error" if check.status == FAIL else None
        judged = Cell(figures.pop(), tone=tone, interval=wording.ends(check.lower, check.upper, unit))
        rows.append(
            [
                Cell(check.place, check.reason or f"over {check.nights} runs" * (check.nights > 1)),
                f"{check.rows:,}",
                *figures,
                judged,
            ]
        )
    return PageTable(["Slice", "Rows", metric, *more], rows)


def _movers(movement: GateOutcome | None) -> list[Block]:
    if movement is None:
        return []
    metric = movement.gate.metric
    known = [check for check in movement.checks if check.slice != OVERALL and check.upper > check.lower]
    if not known:
        return [f"No slice has an interval for {metric} both in this run and in an earlier one that did not fail."]
    # In units of its own noise, so that a tiny slice does not lead.
    known.sort(key=lambda check: -abs(check.regression) / (check.upper - check.lower))
    shown = known[:_MOST_MOVERS]
    runs = counted(len(movement.reference_dates), "earlier run")
    clear = sum(check.lower > 0 or check.upper < 0 for check in known)
    caption = (
        f"Against the median of {runs}, {clear:,} of {counted(len(known), 'slice')} moved by more than noise explains. "
        f"The largest move for its noise is in {shown[0].place}. Lines are {wording.level(movement.gate.confidence)}s, "
        "taken over all the slices."
    )
    points = []
    for check in shown:
        colour = drawing.RED if check.lower > 0 else drawing.BLUE if check.upper < 0 else drawing.GREY
        points.append((check.place, check.regression, check.lower, check.upper, colour))
    chart = drawing.Forest(points, "← better     worse →", metric).chart("moved", f"Change in {metric}", caption)
    return [chart, replace(_figures(shown, movement.gate), width="beside")]
