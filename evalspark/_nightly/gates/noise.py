"""How far an unchanged model's figure moves from night to night.

On the stabilised scale, a night's value is its slice's level, plus that night's own departure from the level, plus
sampling error. Stored intervals give the sampling variance. The variance between nights is estimated here.

Tables have a row for each check and a column for each night, oldest first and tonight last. NaN is unknown.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from evalspark._nightly.gates.scale import Flags, Floats

WEEK = 7
_OUTLIER = 3.5
"""A night that is this many standard deviations from its week's median says nothing about the usual spread."""
_WILD = 1.5
"""A night whose rows have this many times the usual variance keeps its own estimate."""
_CLEARLY_RESTLESS = 0.005
"""The p-value below which a slice's nights differ more than the other slices' do."""
_MANY_SLICES = 10
_DEGREES_OF_GUESS = 2


@dataclass(frozen=True)
class NightlySpread:
    """For each check, the variance between nights, and the degrees of freedom of a night's whole variance."""

    variance: Floats
    degrees: Floats


def sampling_variances(errors: Floats, rows: Floats, trusted: Flags) -> Floats:
    """What the trusted nights imply for so many rows, which is surer than a night's own estimate, unless it is wild."""
    per_row = errors**2 * rows
    usual = medians(np.where(trusted, per_row, np.nan))
    # A lucky night also looks surer than it is. Alone, it would fail the nights after it, and so stay the reference.
    usual = np.where(trusted.sum(axis=1) < WEEK, np.fmax(usual, medians(per_row)), usual)
    usual = np.where(np.isnan(usual), per_row[:, -1], usual)
    return np.asarray(np.where(per_row > _WILD * usual[:, None], per_row, usual[:, None]) / rows)


def between_nights(values: Floats, sampling: Floats, trusted: Flags, is_slice: Flags, guess: Floats) -> NightlySpread:
    """Figure the spread from the trusted nights. `guess` is the standard deviation to assume until they show it."""
    squares, degrees = _squared_departures(np.where(trusted, values, np.nan))
    own = _fit(squares, degrees, sampling, guess**2, sampling[:, -1])

    # Slices share one estimate, which is far surer than each one's own. The overall figure may use it but does not
    # add to it: it is made of the slices, and is steadier than they are.
    pool = is_slice if is_slice.any() else ~is_slice
    if not degrees.any() and pool.sum() >= _MANY_SLICES:
        # With one earlier night, many slices still show the spread, by how unequally they have changed.
        change = values[:, -1] - medians(np.where(trusted, values, np.nan))
        squares[:, -1], degrees[:, -1] = (change - medians(change[pool])) ** 2 / 2, np.isfinite(change)
    squares, degrees, pooled_sampling = (table[pool].reshape(1, -1) for table in (squares, degrees, sampling))
    shared = _fit(squares, degrees, pooled_sampling, medians(guess[None, pool]) ** 2, sampling[:, -1])

    restless = _p_value(own, shared.variance, sampling[:, -1]) < _CLEARLY_RESTLESS
    alone = restless | (own.degrees > shared.degrees)
    found = NightlySpread(np.where(alone, own.variance, shared.variance), np.where(alone, own.degrees, shared.degrees))
    return _with_guess(found, guess**2, sampling[:, -1])


def _with_guess(found: NightlySpread, guess: Floats, sampling: Floats) -> NightlySpread:
    """Temper an estimate from few nights or few rows with the guess, which is a variance too."""
    # Small slices often seem restless by chance, so a spread of more than twice the guess has to be significant.
    plausible = 2**2 * guess
    variance = np.where(_p_value(found, plausible, sampling) < 0.05, found.variance, np.fmin(found.variance, plausible))
    # Two or three nights can also agree by chance. The guess stands in for whatever is missing of a week's evidence,
    # though it goes no higher than the 95% bound that the nights so far put on the variance.
    guess = np.fmin(guess, (found.variance + sampling) * found.degrees / special.chdtri(found.degrees, 0.95))
    weight = np.minimum(found.degrees / (WEEK - 1), 1)
    variance = weight * variance + (1 - weight) * guess
    # Sampling variance is known. Where it is most of the whole, as in a small slice, the rest matters little.
    doubted_share = np.maximum(variance, guess) / (variance + sampling)
    degrees = np.fmax(found.degrees + _DEGREES_OF_GUESS / doubted_share**2, WEEK - 1)
    return NightlySpread(variance, np.minimum(degrees, 1e6))


def _p_value(found: NightlySpread, variance: Floats, sampling: Floats) -> Floats:
    """The chance of finding so much spread if the true variance between nights were `variance`."""
    return np.asarray(
        special.chdtrc(found.degrees, found.degrees * (found.variance + sampling) / (variance + sampling))
    )


def variance_of_median(variances: Floats) -> Floats:
    """The median of one or two values is their mean. Of more, it has up to pi/2 times the mean's variance."""
    count = np.isfinite(variances).sum(axis=1)
    return np.asarray(np.where(count > 2, np.pi / 2, 1) * medians(variances) / count)


def medians(table: Floats) -> Floats:
    """`np.nanmedian` along the last axis, without its warning where all are NaN, and many times as fast."""
    ordered = np.sort(table, axis=-1).reshape(-1, table.shape[-1])
    line, count = np.arange(len(ordered)), (~np.isnan(ordered)).sum(axis=1)
    return np.asarray((ordered[line, (count - 1) // 2] + ordered[line, count // 2]) / 2).reshape(table.shape[:-1])


def _squared_departures(values: Floats) -> tuple[Floats, Floats]:
    """Each night's estimate of a night's whole variance, and the degrees of freedom that it adds.

    A night is measured from the median of its own week, so that a better model's new level is not taken for spread.
    """
    squares, degrees = np.full(values.shape, np.nan), np.zeros(values.shape)
    for end in range(values.shape[1] - 1, 0, -WEEK):
        week = np.s_[:, max(end - WEEK, 0) : end]
        known = np.isfinite(values[week])
        share = 1 - 1 / np.maximum(known.sum(axis=1, keepdims=True), 1)
        squares[week] = (values[week] - medians(values[week])[:, None]) ** 2 / share
        degrees[week] = known * share
    return squares, degrees


def _fit(squares: Floats, degrees: Floats, sampling: Floats, guess: Floats, tonight: Floats) -> NightlySpread:
    """For each row, the mean excess of its squares over their sampling variance, with outliers left out.

    Each square is weighted by its precision. That depends on the answer, so the estimate is refined a few times,
    from a median that outliers cannot move. `tonight` is the sampling variance of the night to be judged, for which
    the degrees of freedom are given, by Satterthwaite's rule.
    """
    variance = np.fmax(medians(squares / special.chdtri(1, 0.5) - sampling), guess)
    for _ in range(4):
        whole = sampling + variance[:, None]
        weights = np.where(squares <= _OUTLIER**2 * whole, degrees / np.maximum(whole, 1e-100) ** 2, 0)
        precision = weights.sum(axis=1)
        variance = np.fmax(np.nansum(weights * (squares - sampling), axis=1) / precision, 0)
    return NightlySpread(variance, np.nan_to_num(precision * (tonight + variance) ** 2))
