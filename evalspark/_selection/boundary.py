"""What a model of two numeric features predicts across their plane."""

import numpy as np
import pyarrow as pa

from evalspark._selection.fits import Fit, Progress
from evalspark._selection.problem import Problem, is_numeric
from evalspark._selection.results import Boundary
from evalspark._selection.trials import Trial

CELLS = 100
POINTS = 600
MARGIN = 0.05


def _with_model(trial: Trial) -> Fit:
    """Workers keep no models, as they may be large, so the one that is drawn is fitted again."""
    if trial.fits[0].model is not None:
        return trial.fits[0]
    again = Fit(trial.candidate, 0, predict=False, keep_model=True)
    trial.trainer.fit([again], Progress(False))
    if again.error:
        raise RuntimeError(again.error)
    return again


def boundary_of(problem: Problem, trial: Trial) -> Boundary | None:
    """The first fold's model over a grid, with some of the rows."""
    columns = [problem.schema[name] for name in problem.features]
    if len(columns) != 2 or not all(map(is_numeric, columns)) or not trial.trainer.reads_features_alone(trial.fits[0]):
        return None
    points = trial.folds.sample(POINTS)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    axes, inputs = [], []
    for column, along in zip(columns, points.T, strict=False):
        margin = MARGIN * (float(np.ptp(along)) or 1.0)
        axes.append(np.linspace(along.min() - margin, along.max() + margin, CELLS))
        # A whole-number feature may be a category's code, and a model need not accept anything between two codes.
        inputs.append(axes[-1].round().clip(along.min(), along.max()) if column.value_type is int else axes[-1])
    grid = pa.table([values.ravel() for values in np.meshgrid(*inputs)], names=problem.features)
    predicted = trial.trainer.estimates(_with_model(trial), grid).reshape(CELLS, CELLS)
    return Boundary((columns[0].name, columns[1].name), axes[0], axes[1], predicted, points)
