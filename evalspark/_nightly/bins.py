"""Keep a job's quantile bins the same from night to night, so that each has a history to be compared with."""

import json
from dataclasses import replace
from typing import Any

from evalspark._core.bins import parse_slices, spelt_slices
from evalspark._core.names import name_key
from evalspark._nightly.config import NightlyConfig
from evalspark._nightly.history import records
from evalspark._nightly.history.api import runs_of
from evalspark._results.comparison import Comparison
from evalspark._results.evaluation import Evaluation


def slices_of(result: Evaluation | Comparison) -> list[Any]:
    """The `slices` option that repeats the result's, with the edges that its quantile bins had."""
    return list((result[result.champion] if isinstance(result, Comparison) else result).options["slices"])


class KeptEdges:
    """The first run to find a column's edges stores them among its tags in history, and so does each run after it."""

    def __init__(self, config: NightlyConfig, store: records.Store) -> None:
        self._slicings, self._bins = parse_slices(config.evaluate.slices)
        self._tags = {
            column: f"evalspark.bins.{name_key(column)}.q{each.quantiles}"
            for column, each in self._bins.items()
            if each.quantiles
        }
        if self._tags:
            # Later dates count too, so that a backfill gets the bins that the job already has.
            for tags in map(json.loads, runs_of(store.read(records.Query(config.name, overall_only=True)))["tags"]):
                for column, tag in self._tags.items():
                    if tag in tags:
                        self._bins[column] = replace(self._bins[column], edges=tuple(json.loads(tags[tag])))

    def slices(self) -> list[Any]:
        """The `slices` to evaluate by."""
        return spelt_slices(self._slicings, self._bins)

    def keep(self, result: Evaluation | Comparison) -> dict[str, str]:
        """Take the edges from a run's result, and return the tags that store them.

        A night on which the column had only one value has no edges, and leaves them to the next.
        """
        found = {column: each for column, each in parse_slices(slices_of(result))[1].items() if each.edges}
        self._bins |= found
        return {tag: json.dumps(found[column].edges) for column, tag in self._tags.items() if column in found}
