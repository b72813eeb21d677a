"""Keep a job's quantile bins the same from night to night, so that each has a history to be compared with."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from evalspark._core.bins import parse_slices, spelt_slices
from evalspark._core.names import name_key
from evalspark._nightly.config import NightlyConfig
from evalspark._nightly.history import records
from evalspark._nightly.history.api import runs_of
from evalspark._results.comparison import Comparison
from evalspark._results.evaluation import Evaluation

TAG_PREFIX = "evalspark.bins."


class KeptEdges:
    """The first run to find a column's edges stores them among its tags in history, and so does each run after it."""

    def __init__(self, config: NightlyConfig, store: Callable[[], records.Store], slices: Any = None) -> None:
        """`store` is called only if there are quantile bins. `slices` take the place of the job's own."""
        self._slicings, self._bins = parse_slices(slices or config.evaluate.slices)
        for column, each in self._bins.items():
            if each.every and not each.timezone:
                self._bins[column] = replace(each, timezone=config.window.timezone)
        self._tags = {
            column: f"{TAG_PREFIX}{name_key(column)}.q{each.quantiles}"
            for column, each in self._bins.items()
            if each.quantiles
        }
        if self._tags:
            # Later dates count too, so that a backfill gets the bins that the job already has.
            for tags in map(json.loads, runs_of(store().read(records.Query(config.name, overall_only=True)))["tags"]):
                for column, tag in self._tags.items():
                    if tag in tags:
                        self._bins[column] = replace(self._bins[column], edges=tuple(json.loads(tags[tag])))

    def slices(self) -> list[Any]:
        """The `slices` to evaluate by."""
        return spelt_slices(self._slicings, self._bins)

    def keep(self, result: Evaluation | Comparison) -> None:
        """Take the edges from a run's result. A column with only one value has none, and leaves them to the next."""
        slices = (result[result.champion] if isinstance(result, Comparison) else result).options["slices"]
        self._bins |= {column: each for column, each in parse_slices(list(slices))[1].items() if each.edges}

    def tags(self) -> dict[str, str]:
        """The tags that store the edges."""
        edges = {tag: self._bins[column].edges for column, tag in self._tags.items()}
        return {tag: json.dumps(own) for tag, own in edges.items() if own}
