"""Plan the second scan from what the first one found."""

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from evalspark._engine.layout import lay_out
from evalspark._inference.constant import constant_centres
from evalspark._kernels.histograms import Grid
from evalspark._kernels.needs import Request
from evalspark._kernels.plan import Plan
from evalspark._kernels.ranks.runs import Track
from evalspark._kernels.reducers.classes import BinaryReducer
from evalspark._kernels.reducers.reducer import Reducer
from evalspark._kernels.spec import Array, Spec
from evalspark._kernels.spread import CalibrationCentre, Centre, MeanCentre, R2Centre, RatioCentre, RelativeCentre
from evalspark._kernels.state.sums import Sample
from evalspark._tasks.binary.metrics import BinaryCounts
from evalspark._tasks.classification.probabilities import LOG_LOSS, log_loss_of_base_rate
from evalspark._tasks.counts import Counts
from evalspark._tasks.evidence import Divisor, Evidence
from evalspark._tasks.metric import Metric
from evalspark._tasks.multilabel.metrics import TagCounts
from evalspark._tasks.regression.metrics import ABSOLUTE, LABEL, SQUARED
from evalspark._tasks.summaries import Summaries

CURVE_POINTS = 1000
_ALL_CURVE_POINTS = 1_000_000
_FEWEST_CURVE_POINTS = 50
_SCORE_BINS = 50
_CHART_BINS = 48

# Clustered bounds depend on the number of groups, so changing these, or `_groups`, moves released results.
MOST_GROUPS, FEWEST_GROUPS = 1024, 32
_GROUP_NUMBERS = 16_000_000
_ROWS_PER_SEGMENT = 1 << 20


def plan_from_sample(request: Request, drawn: list[Sample]) -> Plan:
    spec = request.spec
    sample = reduce(Sample.merged, drawn, Sample(np.empty((0, 1), int), np.empty((0, len(spec.models)))))
    rows = np.array([len(sample.keys) / spec.sizes.sample_rate])
    tracks, partitions = lay_out(rows, np.zeros(1), sample, request.reducer.sources(sample.keys), spec.sizes)
    chunk_rows = _chunk_rows(spec, tracks, 1)
    return Plan(spec, request.reducer, request.needs, [(0,)], tracks, partitions, chunk_rows, with_survey=True)


def plan_from_survey(found: Summaries, reducer: Reducer, metrics: list[Metric], baseline: bool) -> Plan:
    """With `baseline`, the metrics are to be tested against their best constants."""
    spec, needs, first = found.spec, found.needs, found.first
    reducer = reducer.knowing(first.classes)
    plan = Plan(spec, reducer, needs, first.slices, [], [0], spec.sizes.survey_rows, weight_scale=found.weight_scale)
    if first.sample:
        # Placements take several times the memory of the scores alone.
        sizes = replace(spec.sizes, range_rows=max(spec.sizes.range_rows // 2, 1)) if needs.intervals else spec.sizes
        slicing_of = np.array([key[0] for key in first.slices])
        tracks, partitions = lay_out(
            found.stored_rows, slicing_of, first.sample, reducer.sources(first.sample.keys), sizes
        )
        chunk_rows = _chunk_rows(spec, tracks, len(plan.slices))
        plan = replace(plan, tracks=tracks, range_partitions=partitions, chunk_rows=chunk_rows)
    if needs.intervals:
        models = _evidence(found, reducer)
        centres = _centres(found) | constant_centres(metrics if baseline else [], models)
        centres |= _own_centres(metrics, models, baseline)
        if needs.normalized_entropy:
            centres["normalized_entropy"] = [_entropy_centre(e) for e in models]
        plan = replace(plan, centres=centres, groups=_groups(found, plan) if "cluster" in spec.names else 0)
    spans_sorts = plan.squares and len(spec.models) * reducer.sources_per_model > 1
    if needs.ranks and (spans_sorts or needs.attribution):
        # One task will hold a chunk's placements from every track at once.
        chunk_rows = min(plan.chunk_rows, max(spec.sizes.chunk_rows // min(len(plan.tracks), 128), 1))
        homes = math.ceil(found.stored_rows.sum() / len(spec.slicings) / chunk_rows)
        plan = replace(plan, chunk_rows=chunk_rows, homes=homes)
    if needs.histograms:
        plan = replace(plan, grids=_grids(found))
    if needs.curves:
        plan = replace(plan, curve_points=_curve_points(found, plan))
    if needs.thresholds:
        plan = replace(plan, score_edges=[_score_edges(found, model) for model in range(len(spec.models))])
    return plan


def _chunk_rows(spec: Spec, tracks: list[Track], slices: int) -> int:
    """Small chunks stay in the processor's cache, but each must have plenty of rows for every range and slice."""
    ranges = max(len(track.slices) for track in tracks)
    return min(spec.chunk_rows, max(spec.sizes.chunk_rows // 8, 4096 * ranges, 200 * slices, 1))


def _centres(found: Summaries) -> dict[str, list[Centre]]:
    needs, models = found.needs, range(len(found.spec.models))
    centres: dict[str, list[Centre]] = {
        loss.name: [MeanCentre(loss, found.mean(model, loss)) for model in models] for loss in needs.losses
    }
    for per in filter(None, (loss.per for loss in needs.losses)):
        centres[Divisor.name_for(per)] = [MeanCentre(per, np.zeros(len(found.rows))) for _ in models]
    if LABEL in needs.moments and SQUARED in needs.losses:
        label = found.first.moments[LABEL.name]
        centres["r2"] = [R2Centre(found.mean(model, SQUARED) / label.variance, label.mean) for model in models]
    if needs.calibration:
        centres["ece"] = [CalibrationCentre(found.calibration_gaps(model)) for model in models]
    if needs.calibration_ratio:
        centres["calibration_ratio"] = [RatioCentre(found.calibration_ratio(model)) for model in models]
    return centres


def _own_centres(metrics: list[Metric], models: list[Evidence], baseline: bool) -> dict[str, list[Centre]]:
    centres = {}
    for metric in metrics:
        if metric.centres:
            by_model = [metric.centres(e, baseline) for e in models]
            centres.update({name: [own[name] for own in by_model] for name in by_model[0]})
    return centres


def _evidence(found: Summaries, reducer: Reducer) -> list[Evidence]:
    listed = partial(TagCounts, listed=found.spec.lists_tags)
    tabulate = BinaryCounts if isinstance(reducer, BinaryReducer) else listed if found.spec.has_tags else Counts
    return [Evidence(found, model, found.first.classes, tabulate) for model in range(len(found.spec.models))]


def _entropy_centre(e: Evidence) -> Centre:
    base_rates, entropy = log_loss_of_base_rate(e)
    return RelativeCentre(LOG_LOSS, np.array(base_rates), e.found.mean(e.model, LOG_LOSS) / entropy)


def _groups(found: Summaries, plan: Plan) -> int:
    """As many groups as keep the driver's sums within a fixed size. Row counts alone decide, not the sample."""
    (models, classes, slices), needs = plan.lane_shape, found.needs
    per_group: float = slices * (len(needs.losses) + 3)
    if needs.ranks:
        segments = len(plan.spec.slicings) * found.total_rows / _ROWS_PER_SEGMENT + slices
        per_group += segments * classes * (2 + 2 * len(needs.ranks))
    cells = sum(len(model.cells.slice) for model in found.first.models.values() if model.cells)
    groups = _GROUP_NUMBERS / (per_group * models + 5 * cells)
    return int(np.clip(2 ** math.floor(math.log2(groups)), FEWEST_GROUPS, MOST_GROUPS))


def _curve_points(found: Summaries, plan: Plan) -> Array:
    each = _ALL_CURVE_POINTS // math.prod(plan.lane_shape)
    points = np.full(len(found.rows), np.clip(each, _FEWEST_CURVE_POINTS, CURVE_POINTS))
    points[0] = CURVE_POINTS
    return np.where(found.rows <= points, 0, points // 2)


def _score_edges(found: Summaries, model: int) -> Array:
    span = found.span("score", model)
    low, high = float(span.low[0]), float(span.high[0])
    if low >= 0 and high <= 1:
        return np.arange(_SCORE_BINS + 1) / _SCORE_BINS
    # Halved, so that the width between them cannot overflow.
    return 2 * np.linspace(low / 2, (high if high > low else low + 1) / 2, _SCORE_BINS + 1)


def _grids(found: Summaries) -> tuple[Grid, Grid]:
    """Bins that cover the bulk of the labels and of the errors. Outliers fall in the outer bins."""
    lows, highs = [], []
    for model in range(len(found.spec.models)):
        reach = min(4 * math.sqrt(found.mean(model, SQUARED)[0]), 6 * found.mean(model, ABSOLUTE)[0])
        errors = found.span("error", model)
        lows.append(max(errors.low[0], -reach))
        highs.append(min(errors.high[0], reach))
    moments, labels = found.first.moments[LABEL.name], found.span("label")
    mean, reach = float(moments.mean[0]), 4 * math.sqrt(moments.variance[0])
    amounts = _grid(max(float(labels.low[0]), mean - reach), min(float(labels.high[0]), mean + reach))
    return amounts, _grid(min(lows), max(highs))


def _grid(low: float, high: float) -> Grid:
    """Round steps, so that bins are easy to read and do not move with rounding in the sums."""
    width = (high - low) / _CHART_BINS
    if not 0 < width < math.inf:
        return Grid(low - 0.5 if math.isfinite(low) else 0.0, 1.0, 1)
    unit = 10.0 ** math.floor(math.log10(width))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= width * (1 - 1e-6))
    first = math.floor(low / step + 1e-6)
    return Grid(first * step, step, math.floor(high / step + 1e-6) - first + 1)
