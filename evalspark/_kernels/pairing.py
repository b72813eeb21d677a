"""Bring each row's placements together again, for variances that span several sorts.

Two models' AUCs on the same rows are correlated, and so are the classes' AUCs within a macro average. Each range sends
its placements back to the chunk that they came from; the chunk has kept the way from its entries to its rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from evalspark._kernels.plan import Plan
from evalspark._kernels.ranges import Placements, SegmentTable, join_ranges
from evalspark._kernels.rank_statistics import Settled, settle_all
from evalspark._kernels.runs import Run, Track
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array, Refusal
from evalspark._kernels.spread import add_influences
from evalspark._kernels.totals import Totals, no_totals

CHANGED = (
    "The data changed while it was being evaluated, so two scans saw different rows. Evaluate a fixed snapshot: pin a "
    "table version, or write the DataFrame out first if it is random, limited or still being written to."
)


def entry_of_rows(runs: list[Run], size: int) -> Array:
    """Each row's position among the chunk's entries: the negative side's, then the positive side's."""
    entry = np.empty(size, np.int32)
    start = 0
    for run in runs:
        count = len(run.entries["key"])
        entry[run.rows] = start + (np.arange(count) if run.folded_into is None else run.folded_into)
        start += count
    return entry


def replies(
    pieces: list[dict[str, Any]], table: SegmentTable, placements: Placements, plan: Plan
) -> Iterator[dict[str, Any]]:
    """For each piece, its entries' placements, and the numbers that its chunk needs to settle the lanes itself."""
    shared = {name: table[name] for name in ("lane", "weight", "square", *plan.needs.ranks) if table}
    held = table["lane"] % len(plan.slices) - pieces[0]["first_slice"] if table else np.empty(0, int)
    starts = [0, 0]
    for piece in pieces:
        ends = [start + len(entries["key"]) for start, (entries, _) in zip(starts, piece["sides"], strict=True)]
        counts = np.column_stack([count[held] for _, count in piece["sides"]])
        yield {
            "table": {**shared, "entries": counts} if table else {},
            "placements": {
                name: [values[start:end] for values, start, end in zip(sides, starts, ends, strict=True)]
                for name, sides in placements.items()
            },
        }
        starts = ends


def pair_chunk(home: dict[str, Any], answers: dict[int, dict[str, Any]], plan: Plan) -> Totals:
    """Sums of squares and cross products of a chunk's influences. `answers` has the reply from each range."""
    if sorted(answers) != home["ranges"]:
        raise Refusal(CHANGED)
    table = join_ranges(answers[number]["table"] for number in home["ranges"])
    settled = settle_all(plan.needs.ranks, table, plan.lane_shape)
    size, slices = len(home["entries"][0]), len(plan.slices)
    slicings = [Slicing(None if codes is None else codes.astype(np.intp), slices, size) for codes in home["slicings"]]

    def influences(name: str, model: int) -> Iterator[Array]:
        for slicing in range(len(slicings)):
            total = np.zeros(size)
            for track, entry in zip(plan.tracks, home["entries"], strict=True):
                if track.slicing == slicing and track.source // plan.classes == model:
                    total += _of_entries(name, settled[name], track, table, answers, slices)[entry]
            yield total if home["weight"] is None else total * home["weight"]

    totals = no_totals()
    for name in ("roc_auc_macro", "roc_auc_weighted") if plan.classes > 1 else plan.needs.ranks:
        by_model = [influences(name, model) for model in range(len(plan.spec.models))]
        add_influences(totals["sums"], name, slicings, by_model, None, 0)
    totals["facts"]["paired rows",] = size
    return totals


def _of_entries(
    name: str, settled: Settled, track: Track, table: SegmentTable, answers: dict[int, dict[str, Any]], slices: int
) -> Array:
    own = slice(*np.searchsorted(table["lane"], track.source * slices + track.slices[[0, -1]]))
    statistic = "roc_auc" if name.startswith("roc_auc") else name
    numbers = range(track.first_range, track.first_range + len(track.slices) - 1)
    placements = [answers[n]["placements"][statistic] for n in numbers if n in answers and answers[n]["table"]]
    counts = table["entries"][own].T.ravel()
    scale, offset = (np.repeat(values[own].T.ravel(), counts) for values in (settled.scale, settled.offset))
    scale *= np.concatenate([each[side] for side in (0, 1) for each in placements])
    scale += offset
    return scale
