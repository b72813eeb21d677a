"""Read folds of either engine, in as few Spark jobs as possible."""

import numpy as np

from evalspark._core.frames import frame_kind


def ids_in(frame):
    if frame_kind(frame) == "spark":
        return sorted(row.id for row in frame.select("id").collect())
    return sorted(np.asarray(frame["id"]).tolist())


def train_and_test_ids(fold):
    if frame_kind(fold.train) != "spark":
        return ids_in(fold.train), ids_in(fold.test)
    rows = fold.train.selectExpr("id", "false").union(fold.test.selectExpr("id", "true")).collect()
    return sorted(id for id, tested in rows if not tested), sorted(id for id, tested in rows if tested)


def role_table(folds):
    """A row for each row of a frame in memory, with its role in each fold."""
    return np.column_stack([folds._roles(index) for index in range(len(folds))])


def roles_in(folds):
    """Each id's role in each fold: copies in train, -1 for test, -2 for validation."""
    if hasattr(folds, "_frame"):
        return dict(zip(np.asarray(folds._frame["id"]).tolist(), role_table(folds).tolist(), strict=True))
    return dict(folds._roles("roles").select("id", "roles").collect())
