"""Fit every candidate on every fold, and score the fits together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from evalspark._selection.candidates import Candidate
from evalspark._selection.fits import EVERYTHING, TEST, TRAIN, Fit, Trainer
from evalspark._selection.folds import Folds
from evalspark._selection.progress import Progress
from evalspark._selection.ranking import Objective, folds_cannot_score
from evalspark._selection.scoring import Score, Scorer

if TYPE_CHECKING:
    from evalspark._results.evaluation import Evaluation


@dataclass(eq=False)
class Entry:
    """One candidate's fits and scores."""

    number: int
    candidate: Candidate
    trainer: Trainer
    fits: list[Fit]
    scores: dict[tuple[int, int], dict[str, Score]] = field(default_factory=dict)
    """By fold and part, then by metric."""
    pooled: dict[str, Score] = field(default_factory=dict)
    """On all test rows, where the folds may be unable to give a score or its error."""
    error: str | None = None

    def series(self, metric: str, part: int) -> list[Score]:
        return [self.scores[fit.fold, part][metric] for fit in self.fits]

    def values(self, metric: str, part: int) -> list[float]:
        return [score.value for score in self.series(metric, part)]

    def score(self, metric: str, pooled: bool) -> float:
        if self.error is not None:
            return math.nan
        if pooled:
            return self.pooled[metric].value if self.pooled else math.nan
        return float(np.mean(self.values(metric, TEST)))

    @property
    def metrics(self) -> list[str]:
        return list(self.scores[0, TEST])


class Contest:
    """Memory holds one batch of fits and the leaders so far, however many candidates there are."""

    def __init__(self, folds: Folds, scorer: Scorer, objective: Objective | None, progress: Progress) -> None:
        self.folds, self.scorer, self.objective, self._progress = folds, scorer, objective, progress
        self.entries: list[Entry] = []
        self._held: list[Entry] = []

    def run(self, candidates: Sequence[Candidate], trainer_for: Callable[[Candidate], Trainer]) -> None:
        count = len(self.folds.names)
        for number, candidate in enumerate(candidates):
            fits = [Fit(candidate, fold, number * count + fold) for fold in range(count)]
            self.entries.append(Entry(number, candidate, trainer_for(candidate), fits))
        for trainer in dict.fromkeys(entry.trainer for entry in self.entries):
            queue = [(entry, fit) for entry in self.entries if entry.trainer is trainer for fit in entry.fits]
            size = trainer.capacity // count * count or trainer.capacity
            for start in range(0, len(queue), size):
                self._run_batch(trainer, queue[start : start + size])

    def _run_batch(self, trainer: Trainer, batch: Sequence[tuple[Entry, Fit]]) -> None:
        alive = [(entry, fit) for entry, fit in batch if entry.error is None]
        self._progress.advance(len(batch) - len(alive))
        trainer.fit([fit for _, fit in alive], self._progress)
        for entry, fit in alive:
            if fit.error and entry.error is None:
                entry.error = f"{self.folds.names[fit.fold]}: {fit.error}"
        for entry, fit in alive:
            entry.error = entry.error or self.scorer.objection(fit.score_kind)
        alive = sorted((pair for pair in alive if pair[0].error is None), key=lambda pair: pair[1].score_kind)
        for kind, alike in groupby(alive, key=lambda pair: pair[1].score_kind):
            pairs = list(alike)
            scores = self.scorer.by_fit(trainer.predictions([fit for _, fit in pairs], (TRAIN, TEST)), kind)
            for entry, fit in pairs:
                entry.scores |= {(fit.fold, part): scores(fit.number, part) for part in (TRAIN, TEST)}
                trainer.release(fit, (TRAIN,))
        finished = [entry for entry, fit in batch if fit is entry.fits[-1]]
        if self.objective:
            self._pool_if_needed([entry for entry in finished if entry.error is None], self.objective.metric)
            self._keep_leaders(finished, self.objective)

    def _pool_if_needed(self, entries: list[Entry], metric: str) -> None:
        # What holds for all candidates holds for these, so no pooled score will be missed later.
        if not entries or not (len(self.folds.names) == 1 or needs_pooling(entries, metric)):
            return
        entries.sort(key=lambda entry: entry.fits[0].score_kind)
        for kind, alike in groupby(entries, key=lambda entry: entry.fits[0].score_kind):
            group = list(alike)
            tested = group[0].trainer.predictions([fit for entry in group for fit in entry.fits], (TEST,))
            scores = self.scorer.by_candidate(tested, kind, len(self.folds.names), self.folds.cluster)
            for entry in group:
                entry.pooled = scores[entry.number]

    def _keep_leaders(self, finished: list[Entry], objective: Objective) -> None:
        held = self._held + finished
        self._held = list(dict.fromkeys(ranked(held, objective, pooled)[0] for pooled in (False, True) if held))
        for entry in held:
            if entry not in self._held:
                for fit in entry.fits:
                    entry.trainer.release(fit, (TRAIN, TEST))
                    fit.model = None

    def pooled(self, entry: Entry, with_interval: bool) -> "Evaluation":
        tested = entry.trainer.predictions(entry.fits, (TEST,))
        return self.scorer.in_full(tested, entry.fits[0].score_kind, self.folds.cluster, with_interval)

    def refit(self, entry: Entry, keep_model: bool) -> tuple[Fit, dict[str, Score]]:
        """Fit on all the rows. For the bootstrap, also score the fit on those same rows."""
        number = len(self.entries) * len(self.folds.names)
        fit = Fit(entry.candidate, EVERYTHING, number, predict=self.folds.resamples, keep_model=keep_model)
        entry.trainer.fit([fit], self._progress)
        if fit.error or not fit.predict:
            return fit, {}
        return fit, self.scorer.by_fit(entry.trainer.predictions([fit], (TRAIN,)), fit.score_kind)(number, TRAIN)


def needs_pooling(entries: Sequence[Entry], metric: str) -> bool:
    rows = [score.rows for score in entries[0].series(metric, TEST)]
    return folds_cannot_score([entry.values(metric, TEST) for entry in entries], rows)


def ranked(entries: Sequence[Entry], objective: Objective, pooled: bool) -> list[Entry]:
    """Best first. Of equals, the one listed first leads, and a candidate that failed comes last."""

    def standing(entry: Entry) -> tuple[float, bool, int]:
        return objective.loss(entry.score(objective.metric, pooled)), entry.error is not None, entry.number

    return sorted(entries, key=standing)
