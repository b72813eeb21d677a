import pickle
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

from evalspark._kernels import fitting

TARGET = fitting.Target(("ant", "bee", "cat"), None)
PAIRS = [[0.0, 1.0], [0.5, 2.0], [3.0, 0.0], [4.0, 1.0], [2.0, 2.0]]
ROWS = pa.table({"x0": PAIRS, "label": pa.array([0, 0, 2, 2, 1], pa.int32())})


def outcome_of(roles, rows=ROWS):
    packed = zlib.compress(np.array(roles, dtype=np.int8).tobytes())
    order = fitting.Order(pickle.dumps(GaussianNB()), packed, None, predict=True, return_model=False)
    numbers = [pa.record_batch([pa.array([0])], names=["id"])]
    [batch] = fitting.fit_orders(numbers, [order], fitting.to_bytes(rows), ["v"], TARGET, pickle.dump)
    return pickle.loads(batch.column(0)[0].as_py())[1]


def test_a_task_repeats_drawn_rows_and_gives_an_unseen_class_no_probability():
    outcome = outcome_of([2, 1, 1, 1, fitting.TESTED])
    packed = pa.RecordBatch.from_pylist([{"fit": 7, "part": 1, "blob": outcome["parts"][1]}])
    names = ["label", "estimate", "score", "fit", "part"]
    [batch] = fitting.unpack_predictions([packed], fitting.to_bytes(ROWS.select([1])), names)

    model = GaussianNB().fit([PAIRS[0], *PAIRS[:4]], ["ant", "ant", "ant", "cat", "cat"])
    [[ant, cat]] = model.predict_proba(PAIRS[4:])
    score = pytest.approx([ant, 0, cat])
    assert batch.to_pylist() == [{"label": 1, "estimate": 2 * (cat > ant), "score": score, "fit": 7, "part": 1}]


def test_a_regressor_is_not_taken_for_a_classifier():
    features = pd.DataFrame(PAIRS)
    with pytest.raises(ValueError, match="Is it a classifier"):
        fitting.answers(Ridge().fit(features, [0, 0, 1, 1, 0]), features, fitting.Target((0, 1), 1))


def test_arrays_of_different_lengths_are_a_reason_rather_than_a_crash():
    ragged = ROWS.set_column(0, "x0", pa.array([[1.0], *PAIRS[1:]]))
    assert "'v' are null or differ in length (1 to 2)" in outcome_of([1, 1, 1, 1, fitting.TESTED], ragged)["error"]
