"""The scan that keeps the rows with the largest losses, and never more of them than were asked for."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import chunks, decoded, joined
from evalspark._kernels.decoding import decode
from evalspark._kernels.losses import Loss
from evalspark._kernels.needs import Request
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import Array, Refusal
from evalspark._kernels.stages import Batches
from evalspark._kernels.state.base import State
from evalspark._kernels.state.totals import Totals, merged_within_limits
from evalspark._kernels.vectors import with_dense_vectors
from evalspark._kernels.wire import travels


@travels
@dataclass
class TopRows(State):
    totals: Totals = field(default_factory=Totals)
    """Of all the rows, for judging them as `evaluate` does."""
    rows: pa.Table | None = None
    """The column `loss`, largest first, and then those that are shown."""


@dataclass(frozen=True)
class WorstRowsPlan:
    request: Request
    loss: Loss
    best: float | None
    """For a metric of which more is better, the value that a row's loss is the shortfall from."""
    shown: list[str]
    tie_breakers: list[str]
    """With these, the choice does not depend on how the rows were divided among tasks."""
    n: int

    def top(self, batches: Batches, task: int) -> TopRows:
        spec, reducer, top = self.request.spec, self.request.reducer, TopRows()
        chunk_rows = min(spec.sizes.small_chunk_rows, spec.chunk_rows)
        for chunk in chunks(with_dense_vectors(batches), chunk_rows, spec.sizes.chunk_bytes):
            # With each row as a cluster of its own, decoding says which rows it has kept.
            table = chunk.append_column("cluster", pa.array(np.arange(chunk.num_rows, dtype=np.int32)))
            totals, rows = decode(table, spec, reducer, {}, checksums=False)
            totals.slices = [(0,)]
            if rows:
                totals.classes, totals.weight = rows.classes, rows.sum(rows.weight)
                reducer.add_counts(totals, rows)
            top = self.merged(top, TopRows(totals, rows and self._contenders(table, rows, top.rows)))
        return top

    def merged(self, one: TopRows, other: TopRows) -> TopRows:
        totals = merged_within_limits(one.totals, other.totals, self.request.spec)
        if not (tables := [each.rows for each in (one, other) if each.rows is not None]):
            return TopRows(totals)
        rows = pa.concat_tables(tables, promote_options="permissive")
        order = [("loss", "descending"), *((name, "ascending") for name in self.tie_breakers)]
        return TopRows(totals, rows.take(pc.sort_indices(rows, order)[: self.n]))

    def _contenders(self, table: pa.Table, rows: Rows, so_far: pa.Table | None) -> pa.Table:
        """The chunk's rows that may be among the worst."""
        assert rows.cluster is not None
        losses = self._losses(rows.models[0])
        to_beat = so_far["loss"][-1].as_py() if so_far and len(so_far) == self.n else np.finfo(float).min
        worst = np.flatnonzero(losses >= to_beat)
        if len(worst) > self.n:
            worst = worst[losses[worst] >= np.partition(losses[worst], -self.n)[-self.n]]
        shown = {name: decoded(joined(table[name]).take(rows.cluster[worst])) for name in self.shown}
        return pa.table({"loss": losses[worst] + 0.0, **shown})

    def _losses(self, model: ModelRows) -> Array:
        """Minus infinity for a row that the metric leaves out."""
        values, per = self.loss.of(model), self.loss.per.of(model) if self.loss.per else None
        if not np.isfinite(values).all():
            raise Refusal(
                f"The loss is undefined, as a row has {self.loss.domain.outside}. Fix the rows, or name another metric."
            )
        losses = values if self.best is None else self.best * (1 if per is None else per) - values
        return losses if per is None else np.where((per == 0) & (values == 0), -np.inf, losses)
