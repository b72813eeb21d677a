"""The report of a learning curve."""

from dataclasses import replace

from evalspark._present import drawing
from evalspark._present.page import Axes, Chapter, Chart, Notice, Page, PageTable
from evalspark._present.wording import numbers, percent, sentence
from evalspark._selection.pages.cross_validation import opening, seconds, train_and_test
from evalspark._selection.results import LearningCurve


def page(curve: LearningCurve) -> Page:
    points, metric = curve.points[curve.points["score"].notna()], curve.metric

    def draw(ax: Axes) -> None:
        if points["baseline"].notna().any():
            ax.axhline(points["baseline"].iloc[-1], label="best constant", **drawing.REFERENCE)
        train_and_test(ax, points["train_rows"], points, metric)
        ax.set_xlabel("training rows")

    rows = []
    for row in points.itertuples():
        scores = numbers(metric, row.score, row.standard_error, row.train_score)
        rows.append([percent(row.fraction), f"{row.train_rows:,.0f}", *scores, seconds(row.fit_seconds)])
    verdict, _, evidence = curve.advice.partition(": ")
    chart = Chart("learning_curve", "Score against training rows", curve.advice, draw, wide=True)
    table = PageTable(["Share", "Train rows", "Test", "Standard error", "Train", "Fit"], rows)
    answer = Notice(sentence(verdict), evidence and sentence(evidence), "info")
    return replace(
        opening(curve, f"Learning curve of {curve.name} for {metric}", answer),
        chapters=[Chapter(f"{metric} by size of training set", [chart, table], notebook=True)],
        printed=[table],
        metrics={f"test_{metric}_at_{row.fraction:g}": row.score for row in points.itertuples()},
        frames={"points": curve.points, "folds": curve.folds},
    )
