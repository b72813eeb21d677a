"""The report on drift: which columns shifted and how, the size of every shift, and the distributions."""

import math
from collections.abc import Sequence

from evalspark._core.errors import counted
from evalspark._explain.drift.result import CATEGORY, ColumnDrift, Drift
from evalspark._present import cautions, drawing
from evalspark._present.page import Axes, Cell, Chapter, Chart, Notice, Page, PageTable, Tile, Tone
from evalspark._present.wording import joined, number, percent, shortened

# The usual rule of thumb for PSI
_MODERATE, _LARGE = 0.1, 0.25
_MOST_ANSWERS, _MOST_BARS, _MOST_CHARTS, _MOST_ROWS, _MOST_BINS = 3, 15, 6, 300, 12
_NOTABLE_SHARE = 0.01


def page(found: Drift) -> Page:
    shifts = found._shifts
    shifted = [shift for shift in shifts if shift.psi >= _MODERATE]
    verdict = f"{len(shifted):,} of {counted(len(shifts), 'column')} shifted"
    if unmeasured := sum(math.isnan(shift.psi) for shift in shifts):
        verdict += f", and {unmeasured:,} had no PSI"
    sizes = f"{counted(found.rows, 'row')} against {found.reference_rows:,} in the reference"
    table = _table(shifts)
    charts = [_distribution(found, shift) for shift in shifts if shift.bins]
    left_out = f"These are the {_MOST_CHARTS} columns of {len(shifts):,} that shifted most."
    figures = found.table.set_index("column").drop(columns=["kind", "note"])
    return Page(
        f"Drift: {verdict}",
        f"Drift: {verdict} ({sizes})",
        [sizes],
        answers=_answers(found, shifted),
        tiles=_tiles(found, shifted),
        notices=[*_cautions(found), *(Notice("Note:", note, "info") for note in found.notes)],
        chapters=[
            Chapter("Shift from the reference", [_psi_chart(shifts), table], notebook=True),
            Chapter("Distributions", [left_out * (len(charts) > _MOST_CHARTS), *charts[:_MOST_CHARTS]]),
        ],
        printed=[table],
        left_out=cautions.about_ledgers(found._ledgers),
        metrics={f"{name}/{column}": value for name, values in figures.items() for column, value in values.items()},
        frames={"drift": found.table},
        extra_charts=charts[_MOST_CHARTS:],
    )


def _size(shift: float) -> str:
    """Beside 0.2638, 4.19e-05 is easily misread as the larger."""
    return "<0.0001" if 0 < shift < 0.0001 else number(shift)


def _tone(psi: float) -> Tone | None:
    return "error" if psi >= _LARGE else "warning" if psi >= _MODERATE else None


def _answers(found: Drift, shifted: Sequence[ColumnDrift]) -> list[Notice]:
    first = found._shifts[0]
    if math.isnan(first.psi):
        return [Notice("No shift could be measured.", first.note or "")]
    if not shifted:
        largest = f"The largest PSI is {_size(first.psi)}, in {first.column}. Under {_MODERATE} counts as little."
        unmeasured = any(math.isnan(shift.psi) for shift in found._shifts)
        return [Notice(f"No column {'that has a PSI ' * unmeasured}shifted by much.", largest, "good")]
    answers = [
        Notice(
            f"{shift.column} shifted {'a lot' if shift.psi >= _LARGE else 'moderately'}.",
            _in_words(found, shift),
            _tone(shift.psi) or "info",
        )
        for shift in shifted[:_MOST_ANSWERS]
    ]
    others = [shift.column for shift in shifted[_MOST_ANSWERS:]]
    return [*answers, Notice("Also shifted:", f"{joined(others)}.")] if others else answers


def _tiles(found: Drift, shifted: Sequence[ColumnDrift]) -> list[Tile]:
    first = found._shifts[0]
    columns = f"{len(shifted):,} of {len(found._shifts):,}"
    return [
        Tile("Columns shifted", columns, [f"with a PSI of {_MODERATE} or more"], _tone(first.psi)),
        Tile("Largest PSI", _size(first.psi), [] if math.isnan(first.psi) else [f"in {shortened(first.column, 40)}"]),
        Tile("Current rows", f"{found.rows:,}"),
        Tile("Reference rows", f"{found.reference_rows:,}"),
    ]


def _cautions(found: Drift) -> list[Notice]:
    """What PSI hides, and what it exaggerates."""
    notices, by_chance = [], []
    for shift in found._shifts:
        if abs(shift.null_rate_change) >= _NOTABLE_SHARE:
            rates = f"{percent(shift.null_rate)} of rows, against {percent(shift.reference_null_rate)} in the reference"
            notices.append(Notice(f"{shift.column} is missing in {rates}."))
        if shift.new_value_rate >= _NOTABLE_SHARE and not math.isnan(shift.psi):
            examples = joined([shortened(value, 40) for value in shift.commonest_new])
            new = f"{counted(int(shift.new_values), 'value')} that the reference lacks"
            share = f"{percent(shift.new_value_rate)} of rows"
            notices.append(Notice(f"{shift.column} has {new}, in {share}.", f"Commonest: {examples}."))
        # With no shift, this is the mean of PSI on independent rows.
        if shift.bins and (len(shift.bins) - 1) * (1 / found.rows + 1 / found.reference_rows) >= _MODERATE / 2:
            by_chance.append(shift.column)
    if by_chance:
        text = f"With so few rows, chance alone gives a PSI of {_MODERATE / 2} or more in {joined(by_chance)}."
        notices.insert(0, Notice("Small samples.", text))
    return notices


def _table(shifts: Sequence[ColumnDrift]) -> PageTable:
    rows: list[list[str | Cell]] = []
    for shift in shifts[:_MOST_ROWS]:
        new = "" if math.isnan(shift.new_values) else f"{shift.new_values:,.0f}"
        new += f" ({percent(shift.new_value_rate)})" if shift.new_values > 0 else ""
        rows.append(
            [
                Cell(shift.column, shift.note or ""),
                Cell(_size(shift.psi), tone=_tone(shift.psi)),
                "" if shift.kind == CATEGORY else _size(shift.ks),
                percent(shift.null_rate),
                percent(shift.reference_null_rate),
                new,
            ]
        )
    note = (
        f"PSI is 0 for no shift. From {_MODERATE} it is moderate, and from {_LARGE} large. KS is the widest gap "
        "between the cumulative shares, from 0 to 1. Both measure a shift's size, and not its significance."
    )
    header = ["Column", "PSI", "KS", "Missing", "Missing in reference", "New values"]
    return PageTable(header, rows, note=note, open_rows=_MOST_BARS, width="beside", total=len(shifts), things="columns")


def _psi_chart(shifts: Sequence[ColumnDrift]) -> Chart | None:
    measured = [shift for shift in shifts if not math.isnan(shift.psi)]
    if not (shown := measured[:_MOST_BARS]):
        return None

    def draw(ax: Axes) -> None:
        colours = {"error": drawing.RED, "warning": drawing.ORANGE, None: drawing.GREY}
        ax.barh(range(len(shown)), [each.psi for each in shown], 0.6, color=[colours[_tone(e.psi)] for e in shown])
        for limit in (_MODERATE, _LARGE):
            ax.axvline(limit, **drawing.REFERENCE)
        drawing.name_rows(ax, [each.column for each in shown])
        ax.set_xlabel("PSI")

    caption = f"The largest is {_size(shown[0].psi)}, in {shown[0].column}. Dashed lines mark {_MODERATE} and {_LARGE}."
    caption += f" The chart has the first {len(shown)}." * (len(shown) < len(measured))
    return Chart("psi", "Population stability index", caption, draw, max(1.4, 0.8 + 0.28 * len(shown)))


def _distribution(found: Drift, shift: ColumnDrift) -> Chart:
    bins = found.distribution(shift.column)
    shown = bins.loc[sorted((bins["current"] - bins["reference"]).abs().nlargest(_MOST_BINS).index)]
    caption = _in_words(found, shift)
    caption += f" The chart has the {len(shown)} bins of {len(bins):,} that moved most." * (len(shown) < len(bins))
    return drawing.distribution_chart(shift.column, caption, shown, (drawing.GREY, drawing.BLUE))


def _in_words(found: Drift, shift: ColumnDrift) -> str:
    name, before, now = max(shift.bins, key=lambda b: abs(b.current * found.reference_rows - b.reference * found.rows))
    figures = f"PSI is {_size(shift.psi)}" + ("." if math.isnan(shift.ks) else f", and KS {_size(shift.ks)}.")
    if now * found.reference_rows == before * found.rows:
        return figures
    shares = f"from {percent(before / found.reference_rows)} of rows to {percent(now / found.rows)}"
    return f"{figures} The bin that moved most is {shortened(name, 60)}, {shares}."
