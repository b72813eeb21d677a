"""Charts of a classifier's scores. Those that take `Models` overlay a line for each."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from evalspark._core.errors import InputError
from evalspark._present import drawing
from evalspark._present.charts import ChartGroup, Models, champion, lines, quoted
from evalspark._present.drawing import INK, REFERENCE, plain, series
from evalspark._present.overview import Overview, uses_threshold
from evalspark._present.page import Axes, Chart, PageTable
from evalspark._present.wording import amount, for_each, number, percent, rounded_down, title
from evalspark._results.curves import OperatingPoint, total_cost
from evalspark._results.evaluation import Evaluation
from evalspark._tasks.classification.charts import CALIBRATION, CONFUSION, ClassificationReport
from evalspark._tasks.task import cost_columns


def _operating(result: Evaluation) -> OperatingPoint | None:
    """What the hard classes give, if the model has any."""
    if result._lacks_threshold:
        return None
    tp, fn, fp, tn = map(float, result.confusion_matrix().to_numpy().ravel())
    total = result["cost"] * (tp + fp + fn + tn) if result.options["costs"] and "cost" in result else None
    return OperatingPoint(float(result.options["threshold"]), np.nan, tp, fp, fn, tn, total)


def _least_cost(result: Evaluation) -> OperatingPoint | None:
    """The best threshold, if the report is about that."""
    return result.best_threshold() if Overview(result).chooses_threshold else None


def _in_use(result: Evaluation) -> str:
    return f"threshold {float(result.options['threshold']):g}" if uses_threshold(result) else "the predictions"


def _mark_decisions(ax: Axes, x: str, y: str, model: Evaluation, style: dict[str, Any]) -> None:
    """`x` and `y` name the rates on the axes."""
    for point, marker, name in ((_operating(model), "o", _in_use(model)), (_least_cost(model), "D", "least cost")):
        if point:
            look = {"color": style["color"], "markeredgecolor": "white", "markersize": 7, "zorder": 4}
            ax.plot(getattr(point, x), getattr(point, y), marker, label="" if style["label"] else name, **look)


def roc(models: Models) -> Iterator[Chart]:
    def draw(ax: Axes) -> None:
        for model, style in lines(models):
            curve = model.curve("roc")
            ax.plot(curve["fpr"], curve["tpr"], **style)
            _mark_decisions(ax, "fpr", "recall", model, style)
        drawing.roc_axes(ax)

    marks = " A dot marks the decisions in use." * any(map(_operating, models.values()))
    marks = " A diamond marks the least cost." if _least_cost(champion(models)) else marks
    yield Chart("roc", "ROC curve", quoted(models, "roc_auc") + "Nearer the top left is better." + marks, draw)


def precision_recall(models: Models) -> Iterator[Chart]:
    # The last threshold calls every row positive.
    prevalence = champion(models).curve("pr")["precision"].iloc[-1]

    def draw(ax: Axes) -> None:
        for model, style in lines(models):
            curve = model.curve("pr")
            # Steps, as in average precision: a straight line between two points cannot be reached.
            ax.step([0, *curve["recall"]], [curve["precision"].iloc[0], *curve["precision"]], where="pre", **style)
            _mark_decisions(ax, "recall", "precision", model, style)
        ax.axhline(prevalence, label="guessing", **REFERENCE)
        ax.set(xlim=(-0.01, 1.01), ylim=(0, None), xlabel="Recall", ylabel="Precision")

    caption = quoted(models, "average_precision") + f"Guessing gets the share of positives, {percent(prevalence)}."
    yield Chart("pr", "Precision and recall", caption, draw)


def cost(models: Models) -> Iterator[Chart]:
    first = champion(models)
    if cost_columns(first.options["costs"]):
        # The curve counts mistakes, and cannot show that some are dearer than others.
        return
    point = _operating(first)
    prices = first.options["costs"] or {"tp": 0, "fn": 1, "fp": 1, "tn": 0}
    positives, negatives = first.per_class()["weight"]
    misses, alarms = positives * (prices["fn"] - prices["tp"]), negatives * (prices["fp"] - prices["tn"])
    here = misses / (misses + alarms) if min(misses, alarms) > 0 and misses + alarms < np.inf else None
    costs = "your costs" if first.options["costs"] else "equal costs"

    def draw(ax: Axes) -> None:
        for model, style in lines(models, "best threshold"):
            ax.plot("probability_cost", "normalized_cost", data=model.curve("cost"), **style)
        if point and len(models) == 1:
            ax.plot([0, 1], [point.fpr, 1 - point.recall], **series(1, _in_use(first)))
        ax.plot([0, 0.5, 1], [0, 0.5, 0], label="best constant", **REFERENCE)
        if here is not None:
            ax.axvline(here, color=INK, linewidth=0.8, linestyle=":", label=costs)
        ax.set(xlim=(0, 1), ylim=(0, 0.53), xlabel="Probability cost", ylabel="Normalised expected cost")

    caption = "Lower is better. Towards the right, positives are commoner or dearer to miss."
    where = f" These rows, at {costs}, are at {here:.3g}." if here is not None else ""
    yield Chart("cost", "Cost curve", caption + where, draw)


def lift(models: Models) -> Iterator[Chart]:
    def draw(ax: Axes) -> None:
        for model, style in lines(models, "cumulative"):
            deciles = model.curve("lift")
            if len(models) == 1:
                ax.bar(deciles["fraction"], deciles["lift"], 0.08, color="#b9dcf2", label="each tenth")
            ax.plot(deciles["fraction"], deciles["cumulative_lift"], marker=".", **style)
        ax.axhline(1, label="guessing", **REFERENCE)
        ax.set(ylabel="Lift", ylim=(0, None))
        drawing.label(ax.xaxis, "Share of rows, highest scores first", percent=True)

    gains = for_each({name: percent(model.curve("lift")["gain"].iloc[0]) for name, model in models.items()})
    yield Chart("lift", "Lift", f"Of all positives, the tenth of rows with the highest scores holds {gains}.", draw)


def _mark_threshold(ax: Axes, result: Evaluation) -> None:
    low, high = ax.get_xlim()
    best = _least_cost(result)
    point = best or (_operating(result) if uses_threshold(result) else None)
    if point and low <= point.threshold <= high:
        ax.axvline(point.threshold, label="least cost" if best else _in_use(result), **REFERENCE)


def distribution(models: Models) -> Iterator[Chart]:
    result = champion(models)

    def draw(ax: Axes) -> None:
        bins = result.curve("scores")
        edges = np.append(bins["lower"], bins["upper"].iloc[-1])
        for side, name, style in zip(("positive", "negative"), result.classes or [], (1, 0), strict=True):
            if total := bins[side].sum():
                drawing.histogram(ax, bins[side] / total, edges, series(style, f"{side} ({plain(name, 12)})"))
        _mark_threshold(ax, result)
        ax.set_xlabel("Score")
        drawing.label(ax.yaxis, "Share of the class", percent=True)

    caption = "Each class adds up to 100%, however rare it is. The less they overlap, the better."
    yield Chart("scores", "Scores of each class", quoted(models, "ks") + caption, draw)


def thresholds(models: Models) -> Iterator[Chart | PageTable]:
    result = champion(models)

    def draw(ax: Axes) -> None:
        curve = result.curve("thresholds")
        for index, name in enumerate(("precision", "recall", "f1", "accuracy")):
            marker = "." if len(curve) < 10 else ""
            ax.step(curve["threshold"], curve[name], where="post", marker=marker, **series(index, title(name)))
        _mark_threshold(ax, result)
        ax.set(xlabel="Threshold", ylabel="Value", ylim=(-0.01, 1.02))

    best = result.best_threshold("f1")
    caption = f"A row is positive from the threshold up. At {_short(result, best.threshold)}, F1 peaks at "
    caption += f"{number(best.value)}."
    yield Chart("thresholds", "Metrics against threshold", caption, draw)
    yield _thresholds_table(result)


def _short(result: Evaluation, threshold: float) -> str:
    """A threshold, rounded down so little that it passes no more rows, or about a thousandth more on a long curve."""
    curve = result.curve("thresholds")
    scores, passed = curve["threshold"].to_numpy(), (curve["tp"] + curve["fp"]).to_numpy()
    at = np.count_nonzero(scores >= threshold)
    if at in (0, len(scores)):
        return rounded_down(threshold, abs(threshold) / 1000) if np.isfinite(threshold) else "above all"
    # A long curve skips scores. The rows between two of its points are taken to be evenly spread.
    skipped = passed[at] - passed[at - 1]
    reach = 1 if skipped / passed[-1] * result.rows < 1.5 else min(1, passed[at - 1] / 1000 / skipped)
    return rounded_down(threshold, reach * (threshold - scores[at]))


def _thresholds_table(result: Evaluation) -> PageTable:
    prices = result.options["costs"]

    def row(name: str, threshold: str, at: OperatingPoint) -> list[str]:
        values = [at.precision, at.recall, at.fpr, 2 * at.tp / (2 * at.tp + at.fp + at.fn)]
        counts = at.tp, at.fp, at.fn, at.tn
        total = total_cost(prices, *counts) if prices and not cost_columns(prices) else at.total_cost
        costs = ["" if total is None else number(total / sum(counts))] * bool(prices)
        return [name, threshold, amount(at.tp + at.fp), *map(number, values), *costs]

    in_use, name = _operating(result), "Default" if _least_cost(result) else "In use"
    rows = [row(name, repr(in_use.threshold) if uses_threshold(result) else "", in_use)] if in_use else []
    criteria = {"cost": "Least cost", "f1": "Best F1", "youden": "Best recall minus FPR"}
    named = [name for name in result.options["metrics"] or () if name != "min_cost"]
    for criterion in dict.fromkeys([*criteria, *named]):
        # There may be no costs, or no threshold that meets a limit, and most metrics choose none.
        with suppress(InputError):
            best = result.best_threshold(criterion)
            rows.append(row(criteria.get(criterion, criterion), _short(result, best.threshold), best))
    header = ["Choice", "Threshold", "Predicted positive", "Precision", "Recall", "FPR", "F1", *["Cost"] * bool(prices)]
    note = "The best thresholds were chosen on these rows, so expect slightly less of them on new ones."
    note += " They are rounded down to the digits that matter; best_threshold() has them in full."
    return PageTable(header, rows, "Thresholds to consider", note)


class BinaryReport(ClassificationReport):
    def drawable_curves(self, result: Evaluation) -> set[str]:
        has_both_classes = all(share > 0 for share in self.class_shares(result).values())
        return set(result.curves) - (set() if has_both_classes else {"roc", "pr", "lift", "cost", "thresholds"})

    def why_missing(self, result: Evaluation) -> str:
        if self.drawable_curves(result) != set(result.curves):
            return "Most curves need both classes among the labels, and these rows have one."
        return super().why_missing(result)

    def facts(self, result: Evaluation) -> list[str]:
        positive, share = next(iter(self.class_shares(result).items()))
        return [f"positive class {positive} ({percent(share)})"]


REPORT = BinaryReport(
    ChartGroup("Ranking", "roc", roc),
    ChartGroup("Ranking", "pr", precision_recall),
    ChartGroup("Ranking", "lift", lift),
    CONFUSION,
    ChartGroup("Decisions", "cost", cost),
    ChartGroup("Decisions", "thresholds", thresholds, compares=False),
    ChartGroup("Scores", "scores", distribution, compares=False),
    CALIBRATION,
)
