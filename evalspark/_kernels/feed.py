"""Project the batches that pyarrow reads, as a Spark query projects a DataFrame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from evalspark._kernels.hashing import cluster_groups
from evalspark._kernels.reading.parts import ChangedFile, DamagedFile, Part
from evalspark._kernels.spec import Refusal


@dataclass(frozen=True)
class Feed:
    columns: dict[str, str]
    """The user's name for each projected column."""
    cluster: tuple[str, ...]
    seed: int
    share: float
    """The share of the rows to keep, at random."""

    @property
    def names(self) -> list[str]:
        """The columns that are read."""
        return list(dict.fromkeys([*self.columns.values(), *self.cluster]))

    def batches(self, part: Part, number: int) -> Iterator[pa.RecordBatch]:
        random = np.random.default_rng(number)
        try:
            for batch in part(self.names):
                if self.share < 1:
                    batch = batch.take(
                        random.integers(batch.num_rows, size=random.binomial(batch.num_rows, self.share))
                    )
                if batch.num_rows:
                    yield self._projected(batch)
        except (ChangedFile, DamagedFile) as error:
            raise Refusal(str(error)) from None

    def _projected(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {alias: batch.column(name) for alias, name in self.columns.items()}
        if self.cluster:
            columns["cluster"] = cluster_groups([batch.column(name) for name in self.cluster], self.seed)
        return pa.RecordBatch.from_pydict(columns)
