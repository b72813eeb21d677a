"""Which items a model shows to anybody."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from evalspark._kernels.aggregators import Aggregator
from evalspark._kernels.arrow import encode, null_mask
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import MAX_CELLS, Array, Refusal
from evalspark._kernels.state.base import Moves, State
from evalspark._kernels.wire import travels
from evalspark._tasks.ranking.kernel import RankedRows
from evalspark._tasks.ranking.order_kernel import chance_below_cut


@travels
@dataclass
class ShownItems(State):
    table: pa.Table
    """For each `slice` and `item`, the chance `hidden` that it is in no query's top k. Only ties make that above 0."""

    @classmethod
    def of(cls, parts: list[pa.Table]) -> ShownItems:
        """Each query orders its ties on its own, so the chances multiply."""
        filled = [part for part in parts if part.num_rows]
        if not filled:
            return cls(parts[0])
        by_item = pa.concat_tables(filled, promote_options="permissive").group_by(["slice", "item"], use_threads=False)
        found = by_item.aggregate([("hidden", "product")]).select(["slice", "item", "hidden_product"])
        if found.num_rows > MAX_CELLS:
            raise Refusal(
                f"Catalog coverage counts each slice's distinct items, and there are more than {MAX_CELLS:,} in all, "
                "which is the limit. Use fewer slices, or a smaller k."
            )
        return cls(found.rename_columns(["slice", "item", "hidden"]))

    def merged(self, other: ShownItems) -> ShownItems:
        return self.of([self.table, other.table])

    def moved(self, moves: Moves) -> ShownItems:
        slices = moves.slices[self.table["slice"].to_numpy()].astype(np.int64)
        return ShownItems(self.table.set_column(0, "slice", pa.array(slices)))

    def counts(self, slices: int) -> Array:
        """By slice, the mean number of distinct items over all the orders of the ties."""
        return np.bincount(self.table["slice"].to_numpy(), 1 - self.table["hidden"].to_numpy(), slices)


@dataclass(frozen=True)
class ItemsInTop(Aggregator[ShownItems]):
    k: int

    def state(self, model: ModelRows, rows: Rows) -> ShownItems:
        assert isinstance(model, RankedRows)
        assert model.results is not None
        query, items, score = model.results
        hidden = chance_below_cut(query, encode(items)[0], score, self.k) if len(items) else np.empty(0)
        shown = np.flatnonzero((hidden < 1) & ~null_mask(items))
        columns = {"item": items.take(shown), "hidden": hidden[shown]}
        slices = [each.dense_codes()[query[shown]].astype(np.int64) for each in rows.slicings]
        return ShownItems.of([pa.table({"slice": own, **columns}) for own in slices])
