"""The report of a search: the leaderboard, validation curves, and the best candidate in detail."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from evalspark._core.errors import counted
from evalspark._present import drawing
from evalspark._present.cautions import about_ledger
from evalspark._present.page import Axes, Cell, Chapter, Chart, Notice, Page, PageTable, Tile
from evalspark._present.wording import level, number, numbers, span
from evalspark._selection.pages import cross_validation as validated
from evalspark._selection.results import Search, describe
from evalspark._selection.scoring import scores_of

MOST_DRAWN = 15
MOST_LISTED = 100
MOST_CURVES = 12
MOST_LABELS = 12


def page(search: Search) -> Page:
    scored = search.trials[search.trials["status"] == "ok"]
    uses = Counter(parameter for _, parameter in search.varied())
    curves = [_curve(search, name, parameter, uses[parameter] > 1) for name, parameter in search.varied()]
    left_out = f"The first {MOST_CURVES} of {len(curves)} curves." if len(curves) > MOST_CURVES else None
    final, title = (search.pooled, "All test rows") if search.holdout is None else (search.holdout, "Holdout")
    unseen = {} if search.holdout is None else scores_of(search.holdout)
    tables = [_leaders(search, scored), _failures(search)]
    heading = f"Search of {counted(len(search.trials), 'candidate')} for the best {search.metric}"
    opening = validated.opening(search, heading, _answer(search))
    expected = Tile(f"Expected {search.metric}", number(search.expected_score, search.metric), ["on new rows"])
    return replace(
        opening,
        tiles=[*[expected] * _has_luck(search), *validated.score_tiles(search.best)],
        left_out=[*opening.left_out, *(about_ledger(final._header.ledger, "the holdout") if unseen else ())],
        chapters=[
            Chapter("Leaderboard", [_leaderboard_chart(search, scored), *tables], notebook=True),
            Chapter("Validation curves", [*curves[:MOST_CURVES], left_out]),
            Chapter("The best candidate across the folds", validated.fold_blocks(search.best)),
            *validated.evaluation_chapters(final, search.notes, title),
        ],
        printed=tables,
        metrics=validated.logged(search.best)
        | {f"expected_{search.metric}": search.expected_score}
        | {f"holdout_{name}": score.value for name, score in unseen.items()},
        frames={"trials": search.trials.assign(params=search.trials["params"].map(describe)), "folds": search.folds},
        extra_charts=curves[MOST_CURVES:],
    )


def _has_luck(search: Search) -> bool:
    """Whether there was a choice, and what it added to the score is known."""
    return bool((search.trials["status"] == "ok").sum() > 1 and not math.isnan(search.expected_score))


def _answer(search: Search) -> Notice:
    metric, holdout = search.metric, search.holdout
    best, expected = numbers(metric, search.best_score, search.expected_score)
    title = f"Best: {search.best_name}, with {metric} {best}."
    text = f"Parameters: {describe(search.best_params) or 'as given'}."
    if _has_luck(search):
        title = f"Best: {search.best_name}, with an expected {metric} of {expected} on new rows."
        text += f" It scored {best} on the rows that chose it{', partly by luck' * (best != expected)}."
    if holdout is not None:
        text += f" On the holdout's {counted(holdout.rows, 'row')}, {metric} is {number(holdout[metric], metric)}"
        interval = holdout.confidence and span(*holdout.interval(metric), metric)
        text += f" ({level(holdout.confidence)} {interval})." if interval else "."
    if close := int(search.trials["within_one_se"].sum()) - 1:
        text += f" It is a close call, with {counted(close, 'other candidate')} within one standard error."
        text += " These folds cannot tell them apart, so prefer the simplest or cheapest."
    return Notice(title, text, "info")


def _leaderboard_chart(search: Search, scored: Any) -> Chart:
    shown, metric = scored.head(MOST_DRAWN), search.metric
    several, points = search.trials["name"].nunique() > 1, []
    for trial in shown.itertuples():
        name = f"{trial.rank}. {trial.name if several or not trial.params else describe(trial.params)}"
        ends = trial.score - trial.standard_error, trial.score + trial.standard_error
        points.append((name, trial.score, *ends, drawing.BLUE if trial.within_one_se else drawing.GREY))
    _, best, lower, upper, _ = points[0]
    limit = {"higher": lower, "lower": upper}.get(search.better, math.nan)
    which = "Scores" if len(shown) == len(scored) else f"The best {len(shown)} of {len(scored):,}"
    caption = f"{which} run from {number(best, metric)} to {number(shown['score'].iloc[-1], metric)}."
    caption += " Blue is within one standard error of the best."
    forest = drawing.Forest(points, f"test {metric}, ± 1 standard error", metric, limit)
    return forest.chart("leaderboard", "Candidates by test score", caption, wide=True)


def _leaders(search: Search, scored: Any) -> PageTable:
    rows: list[list[str | Cell]] = []
    for trial in scored.head(MOST_LISTED).itertuples():
        score, *others = numbers(search.metric, trial.score, trial.standard_error, trial.train_score)
        test = Cell(score, "within 1 SE", "good") if trial.within_one_se else score
        diagnosis = Cell(trial.diagnosis, tone="warning" if trial.diagnosis else None)
        candidate = [f"{trial.rank}. {trial.name}", describe(trial.params)]
        rows.append([*candidate, test, *others, *validated.costs(trial), diagnosis])
    header = ["Candidate", "Parameters", "Test", "Standard error", "Train", "Fit", "Predict", "Size", "Diagnosis"]
    basis = "of all test rows together" if search.basis == "pooled" else "means over the folds"
    note = f"Test scores are {basis}. The best was chosen for being good, so its score flatters it."
    return PageTable(header, rows, note=note, text_columns=(0, 1, 8), total=len(scored), things="candidates")


def _failures(search: Search) -> PageTable:
    failed = search.trials[search.trials["status"] != "ok"]
    rows = [[each.name, describe(each.params), each.reason] for each in failed.head(MOST_LISTED).itertuples()]
    header = ["Candidate", "Parameters", "Reason"]
    return PageTable(header, rows, "Candidates with no score", text_columns=(0, 1, 2), total=len(failed))


def _curve(search: Search, name: str, parameter: str, shared: bool) -> Chart:
    table = search.validation_curve(parameter, name)
    values, short = table["value"], parameter.rpartition("__")[2]

    def draw(ax: Axes) -> None:
        if values.dtype.kind in "if":
            validated.train_and_test(ax, values, table, search.metric)
            if values.min() > 0 and values.max() >= 50 * values.min():
                ax.set_xscale("log")
                ax.xaxis.set_major_formatter("{x:g}")
                ax.minorticks_off()
            elif values.dtype.kind == "i":
                ax.locator_params(axis="x", integer=True)
        else:
            validated.train_and_test(ax, range(len(values)), table, search.metric, joined=False)
            labelled = range(0, len(values), -(-len(values) // MOST_LABELS))
            labels = [drawing.plain(values[index], 14) for index in labelled]
            ax.set_xticks(labelled, labels, rotation=45 if sum(map(len, labels)) > 36 else 0)
            ax.set_xlim(-0.5, len(values) - 0.5)
        ax.set_xlabel(drawing.plain(short))

    best = search.trials[search.trials["trial"].isin(table["trial"])].iloc[0]
    others = sum(family == name for family, _ in search.varied()) > 1
    caption = f"Test {search.metric} is best, at {number(best['score'], search.metric)}, with "
    caption += f"{describe({short: best['params'][parameter]})}.{' Other parameters are at their best.' * others}"
    return Chart(f"{name}: {parameter}" if shared else parameter, f"{name}: {short}", caption, draw)
