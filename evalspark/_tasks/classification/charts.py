"""Confusion between classes, and each class's own numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evalspark._present import drawing, estimates, wording
from evalspark._present.drawing import INK, Models, champion, lines, plain, quoted, series
from evalspark._present.page import Axes, Block, Cell, Chart, Table
from evalspark._present.wording import amount, number, percent
from evalspark._results.evaluation import Evaluation

_LEGIBLE_CLASSES = 12
_MOST_MAPPED_CLASSES = 300
_MOST_PAIRS = 10
_MOST_COLOURED, _MOST_CURVES = 6, 100
_OPEN_ROWS, _MOST_ROWS = 15, 300


class Confusion:
    """Works on the cells that are not empty, as the whole matrix can be far larger."""

    def __init__(self, result: Evaluation) -> None:
        self.classes = result.classes or []
        cells = pd.DataFrame(result._cells("A confusion matrix"))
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

    def pairs(self) -> Table:
        names = [wording.shortened(name, 30) for name in self.classes]
        rows = [
            [names[row.actual], names[row.predicted], amount(row.weight), percent(row.share)]
            for row in self.mistakes.head(_MOST_PAIRS).itertuples()
        ]
        header, total = ["Actual", "Predicted", self.unit, "Of actual"], len(self.mistakes)
        return Table(header, rows, "Most confused pairs", "", (0, 1), width="narrow", total=total, things="pairs")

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
    matrix = Confusion(champion(models))
    return [matrix.chart(), matrix.overview(), matrix.pairs() if len(matrix.classes) > 2 else None]


def table(result: Evaluation) -> Table:
    frame, own = result.per_class(), result.slice(result.slices[0]).metrics
    stated = {(row.of, row.metric): estimates.cell(row) for row in own.rename(columns={"class": "of"}).itertuples()}
    names = [name for name in ("precision", "recall", "f1", "roc_auc", "average_precision") if name in frame]
    thing, things = ("tag", "tags") if result._task.has_tags else ("class", "classes")
    many = len(frame) > _OPEN_ROWS
    rows: list[list[str | Cell]] = []
    for row in (frame.sort_values("f1", kind="stable") if many else frame).head(_MOST_ROWS).to_dict("records"):
        label = str(row["class"])
        cells = [stated.get((label, name), number(row[name])) for name in names]
        rows.append([label, f"{row['rows']:,}", *cells])
    return Table(
        [thing.capitalize(), "Rows", *(wording.title(name, capital=True) for name in names)],
        rows,
        f"By {thing}, lowest F1 first" if many else f"By {thing}",
        f"Precision is the share of a {thing}'s predictions that are right, and recall the share of its rows found.",
        open_rows=_OPEN_ROWS,
        total=len(frame),
        things=things,
        source="the result's .per_class()",
    )


def roc(models: Models) -> Iterator[Chart]:
    """One model's classes, or the mean over classes for each of several."""
    if all(map(_class_curves, models.values())):
        yield _mean_roc(models) if len(models) > 1 else _class_roc(champion(models))


def _class_curves(result: Evaluation) -> list[tuple[Any, Any, Any]]:
    """Class, x and y. A class that no label or every label has gives no curve."""
    curves = result.curve("roc").dropna().groupby("class", sort=False)
    return [(name, points["fpr"].to_numpy(), points["tpr"].to_numpy()) for name, points in curves]


def _class_roc(result: Evaluation) -> Chart:
    curves, areas = _class_curves(result), result.per_class().set_index("class").get("roc_auc")
    caption = "Each class against the rest."
    coloured = len(curves) if len(curves) <= _MOST_COLOURED else 4
    if coloured < len(curves):
        curves.sort(key=lambda curve: np.diff(curve[1]) @ (curve[2][1:] + curve[2][:-1]))
        rest = "the others" if len(curves) <= _MOST_CURVES else f"the next {_MOST_CURVES - coloured} of {len(curves):,}"
        caption += f" The {coloured} weakest are in colour and {rest} in grey."

    def draw(ax: Axes) -> None:
        for index, (name, x, y) in enumerate(curves[:coloured]):
            area = "" if areas is None else f" ({areas[name]:.3f})"
            ax.plot(x, y, zorder=3, **series(index, plain(name, 14) + area))
        for _, x, y in curves[coloured:_MOST_CURVES]:
            kept = np.unique(np.linspace(0, len(x) - 1, 80).astype(int))
            ax.plot(x[kept], y[kept], color="#c3cbd3", linewidth=0.5)
        drawing.roc_axes(ax)

    return Chart("roc", "ROC curve of each class", quoted({"": result}, "roc_auc_macro") + caption, draw, 3.9)


def _mean_roc(models: Models) -> Chart:
    def draw(ax: Axes) -> None:
        grid = np.linspace(0, 1, 301) ** 2
        for model, style in lines(models):
            mean = np.mean([np.interp(grid, x, y) for _, x, y in _class_curves(model)], axis=0)
            ax.plot([0, *grid], [0, *mean], **style)
        drawing.roc_axes(ax)

    caption = quoted(models, "roc_auc_macro") + "The mean of the classes' curves, each against the rest."
    return Chart("roc", "Mean ROC curve", caption, draw)
