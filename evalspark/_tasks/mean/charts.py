"""How the scores behind a mean are distributed."""

from collections.abc import Iterator

import pandas as pd

from evalspark._present import drawing
from evalspark._present.charts import ChartGroup, Models, TaskReport, champion, draw_bins, inner_bins, lines, quoted
from evalspark._present.drawing import REFERENCE
from evalspark._present.page import Axes, Chart
from evalspark._present.wording import for_each, percent
from evalspark._results.evaluation import Evaluation


def distribution(models: Models) -> Iterator[Chart]:
    shares = {name: inner_bins(model.curve("scores")) for name, model in models.items()}
    if any(each.empty for each in shares.values()):
        return

    def draw(ax: Axes) -> None:
        for (_, style), bins in zip(lines(models), shares.values(), strict=True):
            draw_bins(ax, bins, style)
        if len(models) == 1 and "mean" in champion(models):
            ax.axvline(champion(models)["mean"], label="mean", **REFERENCE)
        ax.locator_params(axis="x", nbins=10, integer=True)
        ax.set_xlabel("Score")
        drawing.label(ax.yaxis, "Share of rows", percent=True)

    commonest = for_each({name: _commonest(bins) for name, bins in shares.items()})
    yield Chart("scores", "Scores", f"{quoted(models, 'mean')}The commonest score is {commonest}.", draw)


def _commonest(bins: pd.DataFrame) -> str:
    lower, upper, share = bins.loc[bins["share"].idxmax(), ["lower", "upper", "share"]]
    is_one_grade = upper - lower == 1 and lower % 1 == 0.5
    return (f"{lower + 0.5:g}" if is_one_grade else f"{lower:g} to {upper:g}") + f" ({percent(share)} of rows)"


class MeanReport(TaskReport):
    def facts(self, result: Evaluation) -> list[str]:
        return [f"{result.options['better']} is better"]


REPORT = MeanReport(ChartGroup("Scores", "scores", distribution))
