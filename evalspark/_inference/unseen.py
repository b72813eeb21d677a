"""What an empty cell of the confusion matrix could be hiding.

A variance comes from the rows that were seen. If no positive was missed, it shows no risk of missing one, however few
positives there are and however much a miss costs. Wilson's bound for a count of zero is that of adding z² such rows, so
the same is done here for any metric of confusion counts.
"""

from dataclasses import replace

import numpy as np

from evalspark._inference.quantiles import normal_quantile
from evalspark._kernels.spec import Array
from evalspark._tasks.counts import Quantity
from evalspark._tasks.evidence import Estimate, Evidence
from evalspark._tasks.metric import Metric

# With more classes, no one of them moves an average much.
MOST_CLASSES = 10


def with_unseen_rows(e: Evidence, confidence: float) -> list[Evidence]:
    """For each class that is always right or always wrong in some slice, the evidence with z² rows that are not."""
    if not (2 <= len(e.classes) <= MOST_CLASSES and e.counts.exclusive):
        return []
    c = e.counts
    weight = normal_quantile(confidence) ** 2 * c.actual.value / c.label_rows
    right = c.sum_by_class(c.label, c.rows * c.right)
    variants = []
    for label in range(len(e.classes)):
        others = [other for other in range(len(e.classes)) if other != label]
        mistake = others[
            int(np.argmax(c.predicted.value.sum(axis=0)[others] if e.costs is None else e.costs[label, others]))
        ]
        for prediction, seen in ((label, right[:, label]), (mistake, c.label_rows[:, label] - right[:, label])):
            slices = np.flatnonzero((seen == 0) & (c.label_rows[:, label] > 0))
            if len(slices):
                keys = [slices, np.full(len(slices), label), np.full(len(slices), prediction)]
                variants.append(replace(e, added=(keys, weight[slices, label])))
    return variants


def unseen_shifts(metric: Metric, estimate: Estimate, variants: list[Evidence]) -> Array:
    """How far each variant moves the metric, along a new first axis."""
    moved = [metric.formula(each).value for each in variants if isinstance(estimate.influence, Quantity)]
    return np.asarray(np.nan_to_num(np.array([estimate.value, *moved]) - estimate.value))
