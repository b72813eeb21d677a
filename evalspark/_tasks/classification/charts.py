"""Confusion between classes, each class's own numbers, and calibration."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evalspark._present import drawing, overview, wording
from evalspark._present.charts import ChartGroup, Models, TaskReport, champion, lines, quoted
from evalspark._present.drawing import INK, REFERENCE, plain
from evalspark._present.page import Axes, Block, Cell, Chart, PageTable
from evalspark._present.wording import amount, for_each, number, percent
from evalspark._results.evaluation import Evaluation

_LEGIBLE_CLASSES = 12
_MOST_MAPPED_CLASSES = 300
_MOST_PAIRS = 10
_OPEN_ROWS, _MOST_ROWS = 15, 300


class Confusion:
    """Works on the cells that are not empty, as the whole matrix can be far larger."""

    def __init__(self, result: Evaluation) -> None:
        self.classes = result.classes or []
        cells = pd.DataFrame(result._own("cells"))
        cells = cells[cells["weight"] > 0]
        self.cells = cells.assign(share=cells["weight"] / cells.groupby("actual")["weight"].transform("sum"))
        mistakes = self.cells[self.cells["actual"] != self.cells["predicted"]]
        self.mistakes = mistakes.sort_values(["weight", "actual", "predicted"], ascending=[False, True, True])
        self.unit = "Weight" if result.options["weight"] else "Rows"

    def chart(self) -> Chart:
        count = len(self.classes)
        shown = list(range(count))
        if count > _LEGIBLE_CLASSES:
            # In the order of the worst pairs, which puts the two classes of a pair side by side.
            involved = self.mistakes[["actual", "predicted"]].to_numpy().ravel().tolist()
            shown = list(dict.fromkeys(involved + shown))[:_LEGIBLE_CLASSES]
        heading = "Confusion matrix" if len(shown) == count else f"The {len(shown)} most confused of {count:,} classes"
        caption = "Each cell has the percentage of its actual class."
        for actual, predicted, *_ in self.pairs().rows[:1]:
            caption += f" The commonest mistake is {actual} predicted as {predicted}."
        return Chart("confusion", heading, caption, lambda ax: self._draw(ax, shown), 3.1 if count <= 4 else 3.9)

    def overview(self) -> Chart | None:
        count = len(self.classes)
        if not _LEGIBLE_CLASSES < count <= _MOST_MAPPED_CLASSES:
            return None

        def draw(ax: Axes) -> None:
            image = ax.imshow(np.sqrt(self._matrix("share", range(count))), "Blues", vmin=0, vmax=1, **drawing.IMAGE)
            bar = ax.figure.colorbar(image, ax=ax, aspect=30)
            bar.set_ticks(np.sqrt([0, 0.05, 0.25, 0.5, 1]).tolist(), labels=["0%", "5%", "25%", "50%", "100%"])
            at = np.linspace(0, count - 1, 8).round().astype(int)
            self._label(ax, at, at)

        caption = "Shade is the share of the actual class. Anything off the diagonal is a mistake."
        return Chart("confusion_all", f"All {count:,} classes", caption, draw, 3.9)

    def pairs(self) -> PageTable:
        names = [wording.shortened(name, 30) for name in self.classes]
        rows = [
            [names[row.actual], names[row.predicted], amount(row.weight), percent(row.share)]
            for row in self.mistakes.head(_MOST_PAIRS).itertuples()
        ]
        header, total = ["Actual", "Predicted", self.unit, "Of actual"], len(self.mistakes)
        return PageTable(header, rows, "Most confused pairs", "", (0, 1), width="narrow", total=total, things="pairs")

    def frame(self) -> pd.DataFrame:
        named = {side: [str(self.classes[index]) for index in self.cells[side]] for side in ("actual", "predicted")}
        return self.cells.assign(**named)[["actual", "predicted", "rows", "weight"]]

    def _matrix(self, values: str, shown: Any) -> Any:
        cells = self.cells[self.cells["actual"].isin(shown) & self.cells["predicted"].isin(shown)]
        table = cells.pivot(index="actual", columns="predicted", values=values)
        return table.reindex(index=shown, columns=shown).fillna(0).to_numpy(float)

    def _draw(self, ax: Axes, shown: list[int]) -> None:
        shares, weights = self._matrix("share", shown), self._matrix("weight", shown)
        edges, roomy = np.arange(len(shown) + 1) - 0.5, len(shown) <= 4
        # Roots make the small shares off the diagonal visible. The darkest blues are not used, as text lies on them.
        ax.pcolormesh(edges, edges, np.sqrt(shares), edgecolors="white", linewidth=0.6, cmap="Blues", vmin=0, vmax=1.8)
        size = 10 if len(shown) == 2 else 8 if len(shown) <= 8 else 7
        for (y, x), share in np.ndenumerate(shares):
            brief = "" if not share else "<1" if share < 0.01 else ">99" if 0.99 < share < 1 else f"{100 * share:.0f}"
            text = f"{amount(weights[y, x])}\n{percent(share)}" if roomy else brief
            ax.text(x, y, text, ha="center", va="center", size=size, color=INK)
        ax.set_ylim(edges[-1], edges[0])
        self._label(ax, range(len(shown)), shown)

    def _label(self, ax: Axes, at: Any, shown: Any) -> None:
        names = [plain(self.classes[index], 14) for index in shown]
        crowded = max(map(len, names)) * len(names) > 30
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(at, names, **slant)
        ax.set_yticks(at, names)
        ax.set(xlabel="Predicted", ylabel="Actual")
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.grid(False)


def confusion(models: Models) -> list[Block]:
    if champion(models)._lacks_threshold:
        return []
    matrix = Confusion(champion(models))
    chart = matrix.chart()
    if overview.Overview(champion(models)).chooses_threshold:
        chart = replace(chart, title=f"{chart.title} at the default threshold")
    return [chart, matrix.overview(), matrix.pairs() if len(matrix.classes) > 2 else None]


def class_table(result: Evaluation, thing: str, things: str) -> PageTable:
    frame, own = result.per_class(), result.slice(result.slices[0]).metrics
    stated = {(row.of, row.metric): overview.cell(row) for row in own.rename(columns={"class": "of"}).itertuples()}
    names = [name for name in ("precision", "recall", "f1", "roc_auc", "average_precision") if name in frame]
    many = len(frame) > _OPEN_ROWS
    rows: list[list[str | Cell]] = []
    for row in (frame.sort_values("f1", kind="stable") if many else frame).head(_MOST_ROWS).to_dict("records"):
        label = str(row["class"])
        cells = [stated.get((label, name), number(row[name])) for name in names]
        rows.append([label, f"{row['rows']:,}", *cells])
    return PageTable(
        [thing.capitalize(), "Rows", *(wording.title(name, capital=True) for name in names)],
        rows,
        f"By {thing}, lowest F1 first" if many else f"By {thing}",
        f"Precision is the share of a {thing}'s predictions that are right, and recall the share of its rows found.",
        open_rows=_OPEN_ROWS,
        total=len(frame),
        things=things,
        source="the result's .per_class()",
    )


def calibration(models: Models) -> Iterator[Chart]:
    """On tenths of the rows, as a rare class's scores all fall in one of ten equal bins. Older results lack them."""
    binary = champion(models).positives is not None
    tenths = all("calibration_deciles" in model.curves for model in models.values())

    def draw(ax: Axes) -> None:
        for model, style in lines(models):
            bins = model.curve("calibration_deciles" if tenths else "calibration")
            x, y, colour = bins["mean_score"], bins["observed"], style["color"]
            ax.plot(x, y, linewidth=1.1, **style)
            ax.scatter(x, y, 5 + 160 * bins["weight"] / bins["weight"].sum(), colour, zorder=3, alpha=0.8)
            if tenths:
                ax.vlines(x, bins["observed_lower"], bins["observed_upper"], colour, linewidth=0.8)
        top = min(1, max(ax.get_xlim()[1], ax.get_ylim()[1]))
        ax.plot([0, top], [0, top], label="perfect", **REFERENCE)
        drawing.label(ax.xaxis, "Mean score" if binary else "Mean top probability", percent=True)
        drawing.label(ax.yaxis, "Share positive" if binary else "Share right", percent=True)

    ratios = {name: number(ratio.value) for name, model in models.items() if (ratio := model.calibration_ratio)}
    caption = quoted(models, "ece")
    caption += f"Positives predicted for each one observed: {for_each(ratios)}. " if ratios else ""
    caption += "Each dot is about a tenth of the rows." if tenths else "A larger dot holds more rows."
    yield Chart("calibration", "Calibration", f"{caption} Below the diagonal, the score is too high.", draw)


CONFUSION = ChartGroup("Decisions", None, confusion, compares=False)
CALIBRATION = ChartGroup("Scores", "calibration", calibration)


class ClassificationReport(TaskReport):
    def class_shares(self, result: Evaluation) -> dict[Any, float]:
        weights = result.per_class()["weight"]
        return dict(zip(result.classes or [], weights / weights.sum(), strict=True))

    def frames(self, result: Evaluation) -> dict[str, pd.DataFrame]:
        confusion = {} if result._lacks_threshold else {"confusion": Confusion(result).frame()}
        return {"per_class": result.per_class(), **confusion}
