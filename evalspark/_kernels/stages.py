"""The stages of the two scans. Each yields (partition, message) pairs, and a message starts with its kind."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark._kernels.arrow import chunks
from evalspark._kernels.histograms import add_histograms
from evalspark._kernels.messages import pack, unpack
from evalspark._kernels.pairing import CHANGED, entry_of_rows, pair_chunk, replies
from evalspark._kernels.plan import Plan
from evalspark._kernels.ranges import summarise_range
from evalspark._kernels.rows import Rows, decode
from evalspark._kernels.runs import cut, sort_chunk
from evalspark._kernels.spec import Needs, Refusal, SliceKey, Spec
from evalspark._kernels.spread import add_spread
from evalspark._kernels.survey import add_sample, census, survey
from evalspark._kernels.totals import Totals, merge, no_totals
from evalspark._kernels.worker import Stage, abort_if_long, partition_id

Message = tuple[Any, ...]
Mail = Iterator[tuple[int, Message]]

TOTALS = 0
"""The partition that totals are sent to."""


def stage(work: Callable[..., Mail], argument: object, *, reads_rows: bool, partitions: int) -> Stage:
    """A function for `mapInArrow` whose output is shuffled into `partitions`, or collected if that is zero."""

    def mail(batches: Iterator[pa.RecordBatch]) -> Mail:
        try:
            yield from work(batches if reads_rows else unpack(batches), argument)
        except Refusal as refusal:
            if reads_rows:
                abort_if_long(refusal, batches)
            yield TOTALS, ("totals", no_totals(str(refusal)))

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # A metric outside its domain is NaN by design, and the driver says why.
        with np.errstate(all="ignore"):
            yield from pack(mail(iter(batches)), partitions)

    return run


def survey_rows(batches: Iterable[pa.RecordBatch], job: tuple[Spec, Needs]) -> Mail:
    spec, needs = job
    totals = no_totals()
    ids: dict[SliceKey, int] = {}
    for table in chunks(batches, spec.sizes.survey_rows, spec.sizes.chunk_bytes):
        rows = decode(table, spec, ids, checksums=needs.second_scan(spec.task))
        part = survey(rows, list(ids), spec, needs)
        if needs.ranks or needs.medians:
            add_sample(part, rows, spec.sizes.sample_rate)
        totals = merge(totals, part, spec)
    yield TOTALS, ("totals", totals)


def merge_totals(messages: Iterable[Message], spec: Spec) -> Mail:
    """Merge the totals, and pass on anything else."""
    totals = no_totals()
    for message in messages:
        if message[0] == "totals":
            totals = merge(totals, message[1], spec)
        else:
            yield TOTALS, message
    yield TOTALS, ("totals", totals)


def sort_rows(batches: Iterable[pa.RecordBatch], plan: Plan) -> Mail:
    spec = plan.spec
    totals = no_totals()
    ids = {key: number for number, key in enumerate(plan.slices)}
    for number, table in enumerate(chunks(batches, plan.chunk_rows, spec.sizes.chunk_bytes)):
        rows = decode(table, spec, ids, checksums=not plan.with_survey)
        if len(ids) > len(plan.slices):
            raise Refusal(CHANGED)
        part = survey(rows, plan.slices, spec, plan.needs) if plan.with_survey else census(rows)
        if rows.size:
            _second_sums(part, rows, plan)
            yield from _pieces(rows, number, plan)
        totals = merge(totals, part, spec)
    yield TOTALS, ("totals", totals)


def _second_sums(totals: Totals, rows: Rows, plan: Plan) -> None:
    if plan.grids:
        add_histograms(totals, rows, *plan.grids)
    if rows.weight is not None:
        rows.weight = rows.weight * plan.weight_scale
    if rows.cluster is not None:
        rows.cluster = rows.cluster & np.int16(plan.groups - 1)
    if plan.needs.intervals:
        add_spread(totals, rows, plan.centres, plan.groups)


def _pieces(rows: Rows, number: int, plan: Plan) -> Mail:
    chunk = _chunk_id(rows, number) if plan.homes else None
    entries, reached = [], []
    for track in plan.tracks:
        runs = sort_chunk(rows, track, squares=plan.squares, traced=bool(plan.homes))
        for target, piece in cut(runs, track):
            reached.append(target)
            yield plan.buckets[target], ("piece", target, track.source, chunk, piece)
        if plan.homes:
            entries.append(entry_of_rows(runs, rows.size))
    if chunk:
        slicings = [None if each.codes is None else each.codes.astype(np.uint16) for each in rows.slicings]
        home = {"ranges": reached, "entries": entries, "slicings": slicings, "weight": rows.weight}
        yield _home_of(chunk, plan.buckets[-1] + 1), ("home", chunk, home)


def _chunk_id(rows: Rows, number: int) -> tuple[int, int, int]:
    """The checksum keeps the pieces of a retried task, whose rows came in another order, from being mixed up."""
    checksum = 0
    for values in (rows.label, rows.weight, *rows.scores, *(slicing.codes for slicing in rows.slicings)):
        if values is not None:
            checksum = zlib.crc32(np.ascontiguousarray(values).data, checksum)
    return partition_id(), number, checksum


def _home_of(chunk: tuple[int, int, int], partitions: int) -> int:
    return (chunk[0] * 7919 + chunk[1]) % partitions


def merge_ranges(messages: Iterable[Message], plan: Plan) -> Mail:
    arrived: dict[tuple[int, int], list[tuple[Any, dict[str, Any]]]] = defaultdict(list)
    for partition, message in merge_totals(messages, plan.spec):
        if message[0] == "piece":
            arrived[message[1:3]].append(message[3:])
        else:
            yield _home_of(message[1], plan.homes) if message[0] == "home" else partition, message
    while arrived:
        (number, source), sent = arrived.popitem()
        pieces = [piece for _, piece in sent]
        table, placements = summarise_range(pieces, source, plan)
        yield number % max(plan.homes, 1), ("range", number, table)
        if plan.homes:
            for (chunk, _), reply in zip(sent, replies(pieces, table, placements, plan), strict=True):
                yield _home_of(chunk, plan.homes), ("reply", chunk, number, reply)


def pair_rows(messages: Iterable[Message], plan: Plan) -> Mail:
    homes = {}
    answers: dict[Any, dict[int, dict[str, Any]]] = defaultdict(dict)
    totals = no_totals()
    for partition, message in merge_totals(messages, plan.spec):
        if message[0] == "home":
            homes[message[1]] = message[2]
        elif message[0] == "reply":
            answers[message[1]][message[2]] = message[3]
        elif message[0] == "totals":
            totals = message[1]
        else:
            yield partition, message
    for chunk, home in homes.items():
        totals = merge(totals, pair_chunk(home, answers.pop(chunk, {}), plan), plan.spec)
    yield TOTALS, ("totals", totals)
