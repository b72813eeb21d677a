"""Charts of a regression's errors. The outer bins run to infinity, so captions tell what lies beyond the axes."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from evalspark._present import drawing
from evalspark._present.charts import ChartGroup, Models, TaskReport, champion, draw_bins, inner_bins, lines, quoted
from evalspark._present.drawing import RED, REFERENCE, series
from evalspark._present.page import Axes, Chart, Notice
from evalspark._present.wording import for_each, level, number, percent, title
from evalspark._results.evaluation import Evaluation

_LEAST_SHARE = 0.005
_SIZES_FLATTER = "Where series differ in size, even a poor forecast lies near the line and has an R² near 1. "
# So 80% intervals may cover from 75% to 84%.
_MISSES_TOLERATED = 1.25


def _beyond(models: Models, curve: str) -> str:
    shares = {}
    for name, model in models.items():
        bins = model.curve(curve)
        if outside := bins["weight"].drop(inner_bins(bins).index).sum():
            shares[name] = percent(outside / bins["weight"].sum())
    return f" Rows beyond the axes: {for_each(shares)}." if shares else ""


def density(models: Models) -> Iterator[Chart]:
    for model, result in models.items():
        alone = {"": result}
        fit = _SIZES_FLATTER if "scale" in result.options else quoted(alone, "r2")
        caption = f"{fit}Colour is a cell's share of the rows, on a log scale."
        name, heading = (f"density:{model}", f": {model}") if model else ("density", "")
        draw = partial(_draw_density, result)
        yield Chart(name, f"Predicted against actual{heading}", caption + _beyond(alone, "density"), draw)


def _draw_density(result: Evaluation, ax: Axes) -> None:
    cells = inner_bins(result.curve("density"))
    ax.set(xlabel="Actual", ylabel="Predicted")
    if cells.empty:
        ax.text(0.5, 0.5, "Every prediction is outside\nthe labels' usual range", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    x, y = cells["label_lower"].to_numpy(), cells["prediction_lower"].to_numpy()
    step = (cells["label_upper"] - cells["label_lower"]).max() or 1.0
    low = min(x.min(), y.min())
    high = max(cells[["label_upper", "prediction_upper"]].to_numpy().max(), low + max(step, abs(low) * 1e-9))
    across, up = (np.rint((each - low) / step).astype(int) for each in (x, y))
    image = np.zeros((max(across.max(), up.max()) + 1,) * 2)
    np.add.at(image, (up, across), cells["share"])
    image = np.ma.masked_equal(image, 0)
    # The scale starts below the thinnest cell, which would otherwise be as white as an empty one.
    palest = max(image.min() / 5, image.max() / 1e5)
    drawn = ax.imshow(image, "Blues", "log", vmin=palest, origin="lower", extent=(low, high) * 2, **drawing.IMAGE)
    ax.plot([low, high], [low, high], label="perfect", **{**REFERENCE, "color": RED, "zorder": 3})
    bar = ax.figure.colorbar(drawn, ax=ax, aspect=30)
    bar.minorticks_off()
    drawing.label(bar.ax.yaxis, "", percent=True)
    ax.grid(False)


def residuals(models: Models) -> Iterator[Chart]:
    def draw(ax: Axes) -> None:
        for model, style in lines(models):
            draw_bins(ax, inner_bins(model.curve("residuals")), style)
        ax.axvline(0, label="no error", **REFERENCE)
        ax.set_xlabel("Predicted minus actual")
        drawing.label(ax.yaxis, "Share of rows", percent=True)

    caption = quoted(models, "bias") + "Right of zero, the prediction is too high." + _beyond(models, "residuals")
    yield Chart("residuals", "Residuals", caption, draw)


def _pooled(bins: pd.DataFrame) -> pd.DataFrame:
    """Thin bins joined with their neighbours, so that a few rows do not make a spike."""
    groups = bins["share"].cumsum().shift(fill_value=0) // _LEAST_SHARE
    values = bins[["mae", "bias"]].assign(label=bins["lower"] / 2 + bins["upper"] / 2, rmse=bins["rmse"] ** 2)
    means = values.mul(bins["share"] / bins["share"].groupby(groups).transform("sum"), axis=0).groupby(groups).sum()
    return means.assign(rmse=np.sqrt(means["rmse"]))


def error_by_label(models: Models) -> Iterator[Chart]:
    def draw(ax: Axes) -> None:
        for model, style in lines(models):
            bins = _pooled(inner_bins(model.curve("error_by_label")))
            if len(models) > 1:
                ax.plot(bins["label"], bins["mae"], marker=".", **style)
                continue
            for index, name in enumerate(("mae", "rmse", "bias")):
                ax.plot(bins["label"], bins[name], marker=".", markersize=4, **series(index, title(name)))
        ax.axhline(0, **REFERENCE)
        ax.set(xlabel="Actual", ylabel="Error" if len(models) == 1 else "MAE")

    if len(models) > 1:
        caption = "Lower is better." + _beyond({"": champion(models)}, "error_by_label")
    else:
        caption = "Even a good model predicts the largest labels too low and the smallest too high."
        bins = champion(models).curve("error_by_label")
        for row in bins.drop(inner_bins(bins).index).itertuples():
            where = f"under {row.upper:g}" if np.isinf(row.lower) else f"of {row.lower:g} or more"
            share = percent(row.weight / bins["weight"].sum())
            caption += f" Not drawn: labels {where} ({share} of rows, MAE {number(row.mae)})."
    yield Chart("error_by_label", "Error by size of label", caption, draw)


def _missed_level(model: str, result: Evaluation) -> Iterator[Notice]:
    """Said where the share of misses is far from what the levels promise, and not just for lack of rows."""
    levels = [float(each) for each in result.options.get("quantiles", ())]
    if len(levels) < 2 or "coverage" not in result or "coverage" in result.options["custom"]:
        return
    promised, covered = max(levels) - min(levels), result["coverage"]
    is_far = not 1 / _MISSES_TOLERATED <= (1 - covered) / (1 - promised) <= _MISSES_TOLERATED
    if not (is_far and abs(covered - promised) > 3 * math.sqrt(promised * (1 - promised) / result.rows)):
        return
    lower, upper = result.interval("coverage") if result.confidence else (math.nan, math.nan)
    fault = (
        "too narrow or in the wrong place, so they understate the risk" if covered < promised else "wider than needed"
    )
    text = f"They are {fault}."
    if lower <= promised <= upper:
        text = f"That may be chance: the {level(result.confidence)} is {percent(lower)} to {percent(upper)}."
    heading = f"The {100 * promised:g}% intervals{model and f' of {model}'} cover {percent(covered)} of the labels."
    yield Notice(
        heading, text, "error" if upper < promised or (covered < promised and math.isnan(upper)) else "warning"
    )


class RegressionReport(TaskReport):
    def first_things(self, models: Models) -> list[Notice]:
        return [notice for model, result in models.items() for notice in _missed_level(model, result)]


REPORT = RegressionReport(
    ChartGroup("Errors", "density", density),
    ChartGroup("Errors", "residuals", residuals),
    ChartGroup("Errors", "error_by_label", error_by_label),
)
