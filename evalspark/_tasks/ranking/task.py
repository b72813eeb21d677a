"""An order of items for each query: from a row per candidate, or from a row per query with arrays of items."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from evalspark._core.errors import InputError
from evalspark._core.ledger import Ledger
from evalspark._core.notes import Note, NoteKind
from evalspark._io.source import Uses
from evalspark._kernels.needs import Needs
from evalspark._kernels.reducer import Reducer
from evalspark._tasks.chooser import ColumnChooser
from evalspark._tasks.classification.class_order import check_names, names_of_scores
from evalspark._tasks.evidence import Evidence
from evalspark._tasks.metric import Metric
from evalspark._tasks.options import ModelColumns, Options
from evalspark._tasks.ranking.kernel import CandidateReducer, ListReducer
from evalspark._tasks.ranking.metrics import AT_EACH_CUT, CHART_CUTS, CHART_NEEDS, MAP, MEASURES, MRR, NDCG, QUERY_AUC
from evalspark._tasks.tables import ShareInterval, Tables
from evalspark._tasks.task import Task

_LAYOUTS = (
    "For a row per candidate, name query and one score column. For a row per query, give label and prediction as "
    "arrays of items, with no query."
)


class RankedCandidates(Task):
    name = "ranking"
    estimate: Literal["score", "prediction"] = "score"
    own_options = ("query", "gain", "empty_queries")
    metrics = (*(measure.at(10) for measure in MEASURES), MRR.at(math.inf), QUERY_AUC)
    on_request = (NDCG.at(math.inf), MAP.at(math.inf))
    families = tuple(measure.family() for measure in MEASURES)
    headlines = ("ndcg_at_10", "map_at_10", "recall_at_10", "hit_rate_at_10", "mrr", "query_auc")
    chart_needs = CHART_NEEDS
    baseline_name = "random order"
    baseline_meaning = "A random order shuffles each query's candidates."

    def form(self, options: Mapping[str, Any]) -> Task:
        query = options.get("query")
        return TASK if query is not None and np.size(query) else _LISTS

    def check_model(self, model: ModelColumns) -> None:
        if (len(model.scores), model.prediction is not None) != ((1, False) if self.estimate == "score" else (0, True)):
            raise InputError(f"These columns fit neither layout of a ranking task. {_LAYOUTS}")

    def check_columns(self, options: Options, columns: ColumnChooser) -> None:
        label = columns.find(options.labels[0], "label")
        if not label.is_empty and (self.outcome_role == "lists") != (label.items is not None):
            raise InputError(f"The label column {label.name!r} has type {label.type_name}. {_LAYOUTS}")

    def check_fitting(self) -> None:
        raise InputError(
            "Models cannot be fitted or tuned for a ranking task. Score each model on a split's test part, and pass "
            "those rows to evaluate or compare."
        )

    def reducer(self, options: Options, columns: ColumnChooser) -> Reducer:
        for score in (columns.find(name, "score") for model in options.models for name in model.scores):
            columns.notes += check_names(names_of_scores([score]), None, columns.chosen["label"])
        reducer = ListReducer if self.outcome_role == "lists" else CandidateReducer
        return reducer(exponential_gain=options.gain == "exponential", counts_empty=options.empty_queries == "zero")

    def chart_tables(self, evidence: Evidence, share_interval: ShareInterval | None) -> Tables:
        found, model = evidence.found, evidence.model
        by_name = {
            name: np.column_stack([found.mean(model, loss) for loss in losses]) for name, losses in AT_EACH_CUT.items()
        }
        slices, cuts = np.nonzero(~np.isnan(by_name[NDCG.name]))
        values = {name: np.minimum(each[slices, cuts], 1) for name, each in by_name.items()}
        return {"at_k": {"slice": slices, "k": np.array(CHART_CUTS)[cuts], **values}}

    def ledger(self, evidence: Evidence) -> Ledger:
        return Ledger(empty_queries=evidence.found.first.facts.tallies["nothing relevant"])

    def remarks(self, evidence: Evidence, options: Options) -> Iterator[Note]:
        tallies = evidence.found.first.facts.tallies
        of_all = f"of {tallies['queries']:,} {'query' if tallies['queries'] == 1 else 'queries'}"
        if empty := tallies["nothing relevant"]:
            fate = "Scored 0" if options.empty_queries == "zero" else "Left out"
            yield Note(NoteKind.EMPTY_QUERIES, f"{fate} for having nothing relevant: {empty:,} {of_all}.")
        if (full := tallies["all relevant"]) and set(QUERY_AUC.needs.losses) <= set(evidence.found.needs.losses):
            yield Note(NoteKind.REMARK, f"Left out of query_auc for having only relevant items: {full:,} {of_all}.")


class RankedLists(RankedCandidates):
    """Lists do not say what else could have been recommended, so there is no random order to compare with."""

    estimate = "prediction"
    outcome_role = "lists"
    baseline_meaning = "Lists have no random order to compare with. For one, evaluate a row per candidate."

    def __init__(self) -> None:
        self.metrics = tuple(map(_without_baseline, self.metrics))

    def uses(self, labels: tuple[str, ...], predictions: tuple[str, ...], scores: tuple[str, ...]) -> Uses:
        return replace(super().uses(labels, predictions, scores), ranked=predictions)

    def find_metric(self, name: str) -> Metric | None:
        metric = super().find_metric(name)
        return metric and _without_baseline(metric)


def _without_baseline(metric: Metric) -> Metric:
    return replace(metric, baseline=None, baseline_needs=Needs())


TASK = RankedCandidates()
_LISTS = RankedLists()
