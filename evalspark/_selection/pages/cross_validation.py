"""The report of a cross-validation, whose parts those of searches and learning curves use too."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from rich import filesize

from evalspark._core.errors import counted
from evalspark._present import drawing
from evalspark._present.cautions import about_ledger
from evalspark._present.page import Axes, Block, Cell, Chapter, Chart, Notice, Page, PageTable, Tile, Tone
from evalspark._present.wording import explanation, number, numbers
from evalspark._results.evaluation import Evaluation
from evalspark._selection.results import Boundary, CrossValidation, LearningCurve, Search
from evalspark._tasks.catalog import lookup

MOST_FOLDS = 50
MOST_KEYED_CLASSES = 12
_MARKERS = "os^Dv"


def opening(result: CrossValidation | Search | LearningCurve, title: str, answer: Notice) -> Page:
    """What the three pages begin with."""
    extent = [counted(result.rows, "row"), counted(result.folds["fold"].nunique(), "fold")]
    diagnosis, notices = result.diagnosis, []
    tone: Tone = "warning" if diagnosis.findings else "good" if diagnosis.ok else "info"
    for message in [finding.message for finding in diagnosis.findings] or [diagnosis.message]:
        verdict, colon, evidence = message.partition(": ")
        notices.append(Notice(verdict + colon.strip(), evidence, tone))
    notices += [Notice("Note:", note) for note in result.notes]
    facts = [result.task.capitalize(), *extent, result.splitter]
    left_out = list(about_ledger(result._ledger))
    return Page(title, f"{title}: {', '.join(extent)}", facts, [answer], notices=notices, left_out=left_out)


def page(cv: CrossValidation) -> Page:
    answer = Notice(f"Test {cv.metric} is {number(cv[cv.metric], cv.metric)}.", tone="info")
    return replace(
        opening(cv, f"Cross-validation of {cv.name}", answer),
        tiles=score_tiles(cv),
        chapters=[Chapter("Across the folds", fold_blocks(cv), True), *evaluation_chapters(cv.pooled, cv.notes)],
        printed=[_metrics_table(cv)],
        metrics=logged(cv),
        frames={"folds": cv.folds, "summary": cv.summary},
        missing_charts="The chart 'boundary' needs exactly two numeric features.",
    )


def seconds(value: float) -> str:
    return "" if math.isnan(value) else f"{1000 * value:.2g} ms" if value < 0.0995 else f"{value:,.2f} s"


def costs(fit: Any) -> list[str]:
    """The cells for a fit's time, its predictions' time and its model's size."""
    size = "" if math.isnan(fit.model_bytes) else filesize.decimal(int(fit.model_bytes))
    return [seconds(fit.fit_seconds), seconds(fit.predict_seconds), size]


def score_tiles(cv: CrossValidation) -> list[Tile]:
    train, test = (row for row in cv.summary.itertuples() if row.metric == cv.metric)
    error, constant = numbers(cv.metric, test.standard_error, test.baseline)
    details = [error and f"standard error {error}", constant and f"best constant {constant}"]
    tiles = [
        Tile(f"Test {cv.metric}", number(test.score, cv.metric), details),
        Tile(f"Train {cv.metric}", number(train.score, cv.metric), ["on the rows that each fit learnt from"]),
    ]
    if cv.bootstrap is not None:
        estimate = cv.bootstrap.set_index("metric")["estimate_632"][cv.metric]
        tiles.append(Tile(".632 estimate", number(estimate, cv.metric), ["out of bag and apparent, blended"]))
    return tiles


def train_and_test(ax: Axes, at: Any, table: Any, metric: str, joined: bool = True) -> None:
    """A table's `train_score` and `score`, with one standard error either side."""
    for index, (column, label) in enumerate((("score", "test, ± 1 standard error"), ("train_score", "train"))):
        style: dict[str, Any] = drawing.series(index, label) | {"marker": _MARKERS[index], "markersize": 4}
        style["linestyle"] = style["linestyle"] if joined else ""
        error = table["standard_error"] if column == "score" else None
        ax.errorbar(at, table[column], error, capsize=2, **style)
    drawing.label(ax.yaxis, metric, metric)


def fold_blocks(cv: CrossValidation) -> list[Block]:
    lead = cv.folds[cv.folds["metric"] == cv.metric]
    parts = lead[lead["part"] == "train"], lead[lead["part"] == "test"]
    charts = [_folds_chart(cv, *parts), _boundary_chart(cv)]
    return [*charts, _metrics_table(cv), _bootstrap_table(cv), _folds_table(cv, *parts)]


def _folds_chart(cv: CrossValidation, train: Any, test: Any) -> Chart | None:
    if test["value"].isna().all() or test["rows"].median() <= 1:
        return None

    def draw(ax: Axes) -> None:
        at = np.arange(len(test))
        for index, (rows, label) in enumerate(((test, "test"), (train, "train"))):
            colour, points = drawing.COLOURS[index], 26 if len(at) <= MOST_FOLDS else 6
            ax.scatter(at, rows["value"], points, colour, marker=_MARKERS[index], label=label, zorder=3 - index / 2)
        if test["baseline"].notna().any():
            constants = np.pad(test["baseline"], 1, "edge")
            ax.plot([-0.5, *at, len(at) - 0.5], constants, label="best constant", **drawing.REFERENCE)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set_xlabel("fold")
        drawing.label(ax.yaxis, cv.metric, cv.metric)

    low, high = (number(value, cv.metric) for value in (test["value"].min(), test["value"].max()))
    return Chart("folds", "Scores by fold", f"Test {cv.metric} runs from {low} to {high}.", draw)


def _boundary_chart(cv: CrossValidation) -> Chart | None:
    if (boundary := cv.boundary) is None:
        return None
    caption = f"The background is what the first fold's model predicts across {' and '.join(boundary.features)}."
    if len(boundary.points):
        caption += f" The points are {counted(len(boundary.points), 'row')} of the data, coloured by their label."
    title = "Decision boundary" if cv.classes else "Predicted surface"
    return Chart("boundary", title, caption, lambda ax: _draw_boundary(ax, boundary, cv.classes), height=3.6)


def _draw_boundary(ax: Axes, boundary: Boundary, classes: Sequence[object]) -> None:
    x, y, label = boundary.points.reshape(-1, 3).T
    extent = (boundary.x[0], boundary.x[-1], boundary.y[0], boundary.y[-1])
    image: dict[str, Any] = {"extent": extent, "origin": "lower", **drawing.IMAGE}
    dots: dict[str, Any] = {"s": 11, "edgecolors": "white", "linewidths": 0.3}
    if classes:
        colours = np.array([list(bytes.fromhex(colour[1:])) for colour in drawing.COLOURS], np.uint8)
        ax.imshow(colours[boundary.predicted.astype(int) % len(colours)], alpha=0.25, **image)
        for index in np.union1d(label, boundary.predicted).astype(int):
            colour, marker = drawing.COLOURS[index % len(colours)], _MARKERS[index % len(_MARKERS)]
            name = drawing.plain(classes[index], 14) if len(classes) <= MOST_KEYED_CLASSES else ""
            ax.scatter(x[label == index], y[label == index], color=colour, marker=marker, label=name, **dots)
    else:
        shown = label if len(label) else boundary.predicted
        scale: dict[str, Any] = {"cmap": "viridis", "vmin": shown.min(), "vmax": shown.max()}
        ax.figure.colorbar(ax.imshow(boundary.predicted, **image, **scale), ax=ax)
        ax.scatter(x, y, c=label, **dots, **scale)
    ax.grid(False)
    ax.set(xlabel=drawing.plain(boundary.features[0]), ylabel=drawing.plain(boundary.features[1]))


def _metrics_table(cv: CrossValidation) -> PageTable:
    rows: list[list[str | Cell]] = []
    for row in cv.overview().itertuples():
        meaning = explanation(lookup(row.metric, custom=cv.pooled.options["custom"]))
        name, test = Cell(row.metric, meaning=meaning), number(row.test, row.metric)
        rows.append([name, test, *numbers(row.metric, row.train, row.std, row.pooled, row.baseline)])
    header = ["Metric", "Test", "Train", "Test spread", "Pooled", "Best constant"]
    note = (
        "Test and train are means over folds, and spread is a standard deviation. Pooled takes all test rows at once, "
        "as does Test where single folds cannot give the metric."
    )
    return PageTable(header, rows, note=note)


def _bootstrap_table(cv: CrossValidation) -> PageTable | None:
    if cv.bootstrap is None:
        return None
    rows = [[metric, *numbers(metric, *values)] for metric, *values in cv.bootstrap.to_numpy()]
    note = "The apparent score is of a fit to all rows, on those same rows. It flatters, as out of bag understates."
    return PageTable(["Metric", "Apparent", "Out of bag", ".632"], rows, "Bootstrap estimates", note)


def _folds_table(cv: CrossValidation, train: Any, test: Any) -> PageTable:
    rows = [
        [fold.fold, *numbers(cv.metric, fold.value, trained.value), f"{fold.rows:,}", f"{trained.rows:,}", *costs(fold)]
        for trained, fold in zip(train[:MOST_FOLDS].itertuples(), test.itertuples(), strict=False)
    ]
    header = ["Fold", "Test", "Train", "Test rows", "Train rows", "Fit", "Predict", "Size"]
    heading = f"{cv.metric}, time and model size in each fold"
    return PageTable(header, rows, heading, open_rows=0, total=len(test), things="folds")


def evaluation_chapters(result: Evaluation, notes: Sequence[str], title: str = "All test rows") -> list[Chapter]:
    """An evaluation's own report, as part of a larger one that already shows `notes`."""
    page = result._page()
    remarks = [each for each in page.notices if each.text not in notes]
    first, *rest = (Chapter(f"{title}: {each.title.lower()}", each.blocks) for each in page.chapters)
    return [replace(first, blocks=[*remarks, *first.blocks]), *rest]


def logged(cv: CrossValidation) -> dict[str, float]:
    metrics = {f"{row.part}_{row.metric}": row.score for row in cv.summary.itertuples()}
    return metrics | {f"pooled_{row.metric}": row.pooled for row in cv.summary.itertuples() if row.part == "test"}
