import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline

from evalspark._selection import kernel as fitting
from evalspark._selection.data import features_as_given

TARGET = fitting.Target(("ant", "bee", "cat"), None)
PAIRS = [[0.0, 1.0], [0.5, 2.0], [3.0, 0.0], [4.0, 1.0], [2.0, 2.0]]
ROWS = pa.table({"x0": PAIRS, "label": pa.array([0, 0, 2, 2, 1], pa.int32())})


def outcome_of(train, test, rows=ROWS):
    train, test = (fitting.pack_positions(np.array(part)) for part in (train, test))
    order = fitting.FitRequest(0, pickle.dumps(GaussianNB()), None, train, test, predict=True, return_model=False)
    return fitting.carry_out(fitting.to_bytes(rows), fitting.Features(["v"], {}, {}), TARGET, pickle.dump, order)[1]


def test_a_task_repeats_drawn_rows_and_gives_an_unseen_class_no_probability():
    outcome = outcome_of([0, 0, 1, 2, 3], [4])
    packed = pa.RecordBatch.from_pylist([{"group": 7, "blob": outcome["predictions"][1]}])
    names = ["label", "estimate", "score", "group"]
    [batch] = fitting.unpack_batches([packed], fitting.to_bytes(ROWS.select([1])), ["0", "1", "2"], names)

    model = GaussianNB().fit([PAIRS[0], *PAIRS[:4]], ["ant", "ant", "ant", "cat", "cat"])
    [[ant, cat]] = model.predict_proba(PAIRS[4:])
    score = pytest.approx([ant, 0, cat])
    assert batch.to_pylist() == [{"label": 1, "estimate": 2 * (cat > ant), "score": score, "group": 7}]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [RandomForestClassifier(2), ExtraTreesClassifier(2), HistGradientBoostingClassifier(max_iter=2)], ids=str
)
@pytest.mark.parametrize("rows", [6, 120])
def test_an_ensemble_s_classes_are_its_own_even_where_probabilities_tie(model, classes, rows):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)))
    model.fit(features[:rows], np.arange(rows) % classes)
    _, columns = fitting.answers(model, features, fitting.Target((2, 1, 0), None))
    assert columns["estimate"].to_pylist() == list(2 - model.predict(features))


def test_a_pipeline_that_has_its_own_way_to_choose_a_class_is_asked():
    class Cautious(Pipeline):
        def predict(self, x):
            return np.zeros(len(x), int)

    features = pd.DataFrame(PAIRS)
    model = Cautious([("trees", ExtraTreesClassifier(2))]).fit(features, [0, 0, 1, 1, 1])
    assert fitting.answers(model, features, fitting.Target((0, 1), 1))[1]["estimate"].to_pylist() == [0] * 5


def test_a_regressor_is_not_taken_for_a_classifier():
    features = pd.DataFrame(PAIRS)
    with pytest.raises(ValueError, match="Is it a classifier"):
        fitting.answers(Ridge().fit(features, [0, 0, 1, 1, 0]), features, fitting.Target((0, 1), 1))


def test_arrays_of_different_lengths_are_a_reason_rather_than_a_crash():
    ragged = ROWS.set_column(0, "x0", pa.array([[1.0], *PAIRS[1:]]))
    assert "'v' are null or differ in length (1 to 2)" in outcome_of([0, 1, 2, 3], [4], ragged)["error"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["b", None, "a"], ["c", "b", "a"], ordered=True),
        pd.Categorical([2**53 + 1, None, 2**53]),
        pd.Categorical([True, None, False]),
        pd.Categorical([0.5, None, 1.5]),
        pd.Categorical(pd.to_datetime(["2026-01-01", None, "2026-01-02"])),
        pd.cut([1, np.nan, 7], [0, 5, 10]),
    ],
    ids=["text", "long", "boolean", "float", "time", "interval"],
)
def test_a_category_reaches_the_model_as_the_user_had_it(column):
    is_interval = isinstance(column.categories, pd.IntervalIndex)
    held = pa.array(
        [None if pd.isna(value) else str(value) if is_interval else value for value in column.astype(object)]
    )
    features = fitting.Features(["kind"], {"kind": fitting.Categories(column.categories.tolist(), column.ordered)}, {})
    pd.testing.assert_frame_equal(
        fitting.feature_frame(pa.table({"x0": held}), features), pd.DataFrame({"kind": column})
    )


def test_a_category_that_only_the_holdout_has_is_not_taken_for_a_missing_value():
    features = fitting.Features(["kind"], {"kind": fitting.Categories(["b", "a"], False)}, {})
    kind = fitting.feature_frame(pa.table({"x0": ["new", "a"]}), features)["kind"]
    assert (list(kind), list(kind.cat.codes)) == (["new", "a"], [2, 1])


def test_a_time_reaches_the_model_in_the_users_zone_and_not_in_sparks():
    given = pd.DataFrame({"at": pd.date_range("2026-01-01", periods=2, tz="Asia/Tokyo")})
    from_spark = pa.table({"x0": pa.array(given["at"]).cast(pa.timestamp("us", "UTC"))})
    pd.testing.assert_frame_equal(fitting.feature_frame(from_spark, features_as_given(given, ["at"])), given)


def test_probabilities_follow_the_models_own_classes_in_any_order_and_precision():
    model = SimpleNamespace(
        classes_=np.float32([0.3, 0.1]), predict=lambda x: np.float32([0.3]), predict_proba=lambda x: [[0.75, 0.25]]
    )
    _, columns = fitting.answers(model, pd.DataFrame([0]), fitting.Target((0.1, 0.2, 0.3), None))
    assert pa.table(columns).to_pylist() == [{"estimate": 2, "score": [0.25, 0, 0.75]}]
