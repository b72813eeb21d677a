"""Bring each row's placements together again, for variances that span several sorts.

Two models' AUCs on the same rows are correlated, and so are the classes' AUCs within a macro average. Each range sends
its placements back to the chunk that they came from; the chunk's home has kept the way from its entries to its rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalspark._kernels.attribution import attributed
from evalspark._kernels.influences import summed_influences
from evalspark._kernels.plan import Plan
from evalspark._kernels.ranks.ranges import Placements, RangeSummary
from evalspark._kernels.ranks.runs import ChunkId, Parcel, Run, Track
from evalspark._kernels.ranks.statistics import RankEstimate
from evalspark._kernels.ranks.table import SegmentTable, settle_all
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import CHANGED, Array, Refusal
from evalspark._kernels.state.facts import Facts
from evalspark._kernels.state.totals import ModelTotals, Totals
from evalspark._kernels.wire import travels


@travels
@dataclass
class Home:
    """What a chunk keeps while its parcels are away."""

    chunk: ChunkId
    ranges: list[int]
    """Those that it sent a parcel to."""
    entry_of_rows: list[Array]
    """For each track, every row's position among the entries: the negative side's, then the positive side's."""
    slice_codes: list[Array | None]
    weight: Array | None
    count: Array | None
    outcome: Array | None
    """Each row's, where influences are to be attributed to slices."""


@travels
@dataclass
class Reply:
    """A parcel's placements, and the numbers that its chunk needs to settle the lanes itself."""

    chunk: ChunkId
    range: int
    table: SegmentTable | None
    placements: Placements


def entry_of_rows(runs: list[Run], size: int) -> Array:
    """A row that the sort leaves out gets -1."""
    entry = np.full(size, -1, np.int32)
    start = 0
    for run in runs:
        count = len(run.entries.key)
        entry[run.rows] = start + (np.arange(count) if run.folded_into is None else run.folded_into)
        start += count
    return entry


def replies(parcels: list[Parcel], summary: RangeSummary, placements: Placements, plan: Plan) -> Iterator[Reply]:
    starts = [0, 0]
    for parcel in parcels:
        assert parcel.chunk is not None
        ends = [start + len(entries.key) for start, entries in zip(starts, parcel.entries, strict=True)]
        own = {
            name: [values[start:end] for values, start, end in zip(sides, starts, ends, strict=True)]
            for name, sides in placements.items()
        }
        table = summary.table
        if table is not None:
            held = table.lane % len(plan.slices) - parcel.first_slice
            entries = np.column_stack([counts[held] for counts in parcel.counts])
            table = SegmentTable(table.lane, table.weight, table.numbers, table.square, entries=entries)
        yield Reply(parcel.chunk, summary.number, table, own)
        starts = ends


def paired_totals(home: Home, by_range: dict[int, Reply], plan: Plan) -> Totals:
    """Sums of squares and cross products of a chunk's influences."""
    if sorted(by_range) != home.ranges:
        raise Refusal(CHANGED)
    filled = [by_range[number] for number in home.ranges if by_range[number].table]
    table = SegmentTable.joined([reply.table for reply in filled if reply.table])
    models, classes, slices = plan.lane_shape
    size = len(home.entry_of_rows[0])
    slicings = [Slicing(None if codes is None else codes.astype(np.intp), slices, size) for codes in home.slice_codes]

    def influences(name: str, settled: RankEstimate, model: int) -> Iterator[Array]:
        for slicing in range(len(slicings)):
            total = np.zeros(size)
            for track, entry in zip(plan.tracks, home.entry_of_rows, strict=True):
                if track.slicing == slicing and track.source // classes == model:
                    own = [reply.placements[settled.average_of or name] for reply in filled if track.has(reply.range)]
                    by_entry = _of_entries(settled, own, track, table, slices)[entry]
                    total += by_entry if track.per_row == 1 else by_entry.reshape(size, -1).sum(axis=1)
            yield total if home.weight is None else total * home.weight

    rows = size if home.count is None else int(home.count.sum())
    totals = Totals(facts=Facts(paired_rows=rows), models={model: ModelTotals() for model in range(models)})
    for name, settled in settle_all(plan.needs.ranks, table, plan.lane_shape, plan.reducer.pools_classes).items():
        # One class's AUC needs no pairing: its variance comes from its own sort.
        if classes > 1 and not settled.average_of:
            continue
        if plan.squares:
            by_model = [influences(name, settled, model) for model in range(models)]
            for model, sums in enumerate(summed_influences(by_model, slicings, None, 0, home.count)):
                totals.models[model].influences[name] = sums
        if home.outcome is not None:
            overall = next(influences(name, settled, 0))
            totals.attribution[name] = attributed(overall, slicings, home.outcome, home.weight, home.count)
    return totals


def _of_entries(
    settled: RankEstimate, placements: list[list[Array]], track: Track, table: SegmentTable, slices: int
) -> Array:
    """The influence of each entry that the chunk has in one track, and then 0 for the rows that have no entry.

    `placements` is by range and side.
    """
    own = slice(*np.searchsorted(table.lane, track.source * slices + track.slices[[0, -1]]))
    counts = table.entries[own].T.ravel()
    influence, offset = (np.repeat(values[own].T.ravel(), counts) for values in (settled.scale, settled.offset))
    influence *= np.concatenate([each[side] for side in (0, 1) for each in placements] or [np.empty(0)])
    influence += offset
    return np.append(influence, 0)
