"""Intervals for a change and its two parts.

The noise in each of the four values is written as a vector whose squared length is its variance. The values share rows,
and their vectors share coordinates, so the noise in a difference of values is the difference of their vectors.

With clusters, a coordinate is one group's influence. With independent rows, each slice and outcome has two: for its
rows' mean influence, and for their spread around that mean. Two weightings of the same rows are taken to spread them
alike. That matters only to `mix`, and is exact for means and for a binary task's confusion counts.
"""

from dataclasses import dataclass

import numpy as np

from evalspark._core.notes import Note, NoteKind
from evalspark._explain.change.sides import AlignedSide, SideEvaluation
from evalspark._explain.change.steps import Waypoints, without_rounding
from evalspark._inference.bounds import FEWEST_OF_A_CLASS, NO_VARIATION, Bounds, is_flat
from evalspark._inference.quantiles import student_quantile
from evalspark._inference.variance import Spread
from evalspark._kernels.attribution import OUTCOMES, WEIGHTS
from evalspark._kernels.spec import Array
from evalspark._kernels.state.cells import UnitCells
from evalspark._tasks.counts import Counts, Quantity


def intervals(steps: Waypoints[AlignedSide], changes: dict[str, Array]) -> dict[str, Bounds]:
    """The bounds of `total`, `mix` and `performance`, each as an array of one."""
    runs = [each.evaluated for each in vars(steps).values()]
    bounds = {name: Bounds(value, value * np.nan, value * np.nan, "") for name, value in changes.items()}
    rests_on = {"total": [runs[0], runs[-1]], "mix": runs, "performance": runs}
    if runs[0].metric.interval:
        variances, lost = _variances(steps), _share_lost_to_centring(steps.reweighted)
        for name, own in bounds.items():
            units = np.min([_spread(run).units(run.estimate)[:1] for run in rests_on[name]], axis=0)
            variance = variances[name] * units / (units - 1) / (1 if name == "total" else 1 - lost)
            margin = student_quantile(_spread(runs[0]).confidence, units) * np.sqrt(variance)
            margin = without_rounding(margin, abs(runs[0].estimate.value[0]))
            own.lower, own.upper = own.value - margin, own.value + margin
            # Slices that all do alike, or one slice alone, leave the mix truly without effect.
            varying = variances["total" if name == "total" else "performance"]
            own.withhold(is_flat(varying, units, runs[0].estimate.value[:1]), NO_VARIATION)
            wording = f"the slices have too few {_spread(runs[-1]).noun} after (under {FEWEST_OF_A_CLASS} each)"
            own.withhold(name != "total" and lost > 1 / FEWEST_OF_A_CLASS, Note(NoteKind.TOO_FEW, wording))
    for name, own in bounds.items():
        for run in rests_on[name]:
            assert run.bounds is not None
            # A side whose rows are all alike adds no noise, which does not spoil the other's.
            if (note := run.bounds.no_interval[0]) not in (None, NO_VARIATION):
                own.withhold(True, note)
        own.withhold_where_not_finite()
    return bounds


def _variances(steps: Waypoints[AlignedSide]) -> dict[str, Array]:
    groups = min(each.evaluated.found.plan.groups for each in vars(steps).values())
    noise = steps.each(lambda each: _Noise(each, groups))
    # The reweighted rows take their shares from before, and with them before's noise in the place of their own.
    pulls = noise.reweighted.pulls
    borrowed, given_up = noise.shared.of_shares(pulls), noise.reweighted.of_shares(pulls)
    nothing = np.zeros_like(borrowed)

    def vector(on_before: Array, on_after: Array, allowances: list[float]) -> Array:
        # A cluster may have rows on both sides, and is then in the same group on both.
        return np.concatenate([*([on_before + on_after] if groups else [on_before, on_after]), allowances])

    vectors = Waypoints(
        vector(noise.before.own, nothing, [noise.before.allowance, 0]),
        vector(noise.shared.own, nothing, [noise.shared.allowance, 0]),
        vector(borrowed, noise.reweighted.own - given_up, [0, noise.reweighted.allowance]),
        vector(nothing, noise.after.own, [0, noise.after.allowance]),
    )
    differences = vectors.changes(lambda start, end: end - start)
    return {name: np.square(each).sum(keepdims=True) for name, each in differences.items()}


@dataclass(frozen=True)
class _Noise:
    """The noise that one side's rows bring to the value of one weighting of them."""

    rows: AlignedSide
    groups: int
    """The fewest that any of the evaluations has. Zero for independent rows."""

    @property
    def pulls(self) -> Array:
        """Each slice's summed influence: how far the value moves as the slice's weight grows by a share of itself."""
        return np.asarray(self._sums[0].sum(axis=1))

    @property
    def own(self) -> Array:
        run = self.rows.evaluated
        if self.groups:
            assert run.estimate.influence is not None
            return self._folded(_spread(run)._of_groups(run.estimate.influence)[0])
        _, products, squares = self._sums
        of_mean = _ratio(products, np.sqrt(self._weights[2]))
        around_mean = np.where(np.square(of_mean) < squares * (1 - 1e-12), squares - np.square(of_mean), 0)
        return np.append(of_mean, np.sqrt(around_mean))

    def of_shares(self, pulls: Array) -> Array:
        """The noise that comes only from how much weight these rows happen to give each slice."""
        per_weight = _ratio(pulls, self._weights[0].sum(axis=1))
        if self.groups:
            weights = self.rows.evaluated.found.second.unit_weights
            assert weights is not None
            return self._folded(per_weight @ self.rows.take(np.asarray(weights.groups)))
        of_mean = per_weight[:, None] * np.sqrt(self._weights[2])
        return np.append(of_mean, np.zeros_like(of_mean))

    @property
    def allowance(self) -> float:
        """What the value's own interval allows for beyond its standard error, such as bias or mistakes not yet seen."""
        run = self.rows.evaluated
        assert run.bounds is not None
        units = _spread(run).units(run.estimate)[0]
        error = (run.bounds.upper[0] - run.bounds.lower[0]) / 2 / student_quantile(_spread(run).confidence, units)
        return float(np.sqrt(np.fmax(np.square(error) * (units - 1) / units - np.square(self.own).sum(), 0)))

    @property
    def _weights(self) -> Array:
        return np.moveaxis(self.rows.take(self.rows.evaluated.found.second.attribution[WEIGHTS]), -1, 0)

    @property
    def _sums(self) -> Array:
        """The three sums of `attributed`, each by slice and outcome."""
        run = self.rows.evaluated
        influence = run.estimate.influence
        assert influence is not None
        if isinstance(influence, Quantity):
            sums = _attributed_cells(influence, run)
        else:
            sums = run.found.second.attribution[influence.name] * np.ravel(influence.scale)[0] ** np.array([1, 1, 2])
        return np.moveaxis(self.rows.take(sums), -1, 0)

    def _folded(self, by_group: Array) -> Array:
        """A group is the last bits of a hash, so fewer bits merge whole groups."""
        return np.asarray(by_group.reshape(-1, self.groups).sum(axis=0))


def _attributed_cells(metric: Quantity, run: SideEvaluation) -> Array:
    """What `attributed` would give for a metric of confusion counts, whose rows have the influence of their cell."""
    counts, squared = metric.counts, run.found.second.models[0].unit_cells
    assert squared is not None
    slopes, sums = metric.slope().sum(axis=0), np.zeros((len(run.found.rows), OUTCOMES, 3))
    summands: list[tuple[Counts | UnitCells, int]] = [(counts, 1), (squared, 1), (squared, 2)]
    for position, (cells, power) in enumerate(summands):
        weight = cells.square if isinstance(cells, UnitCells) else cells.weight
        overall = counts.cell_of(np.zeros_like(cells.slice), cells.label, cells.prediction)
        outcome = run.found.plan.reducer.outcomes(cells.label, cells.prediction)
        totals = np.bincount(cells.slice * OUTCOMES + outcome, weight * slopes[overall] ** power, sums[..., 0].size)
        sums[..., position] = totals.reshape(-1, OUTCOMES)
    return sums


def _share_lost_to_centring(reweighted: AlignedSide) -> float:
    """Measured from their own mean, a slice's n units show only (n - 1) / n of their variance."""
    inverse_units = _ratio(np.ones(1), reweighted.take(np.nan_to_num(_spread(reweighted.evaluated).all_units)))
    variances = np.square(reweighted.mixture.shares) * inverse_units
    return float(variances @ inverse_units / variances.sum())


def _spread(run: SideEvaluation) -> Spread:
    assert run.scored.spread is not None
    return run.scored.spread


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(np.divide(above, below, out=np.zeros_like(below), where=below > 0))
