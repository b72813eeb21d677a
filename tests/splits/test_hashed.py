from collections import Counter
from datetime import date
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from evalspark import InputError, splits
from evalspark.splits._spark.keys import SparkKey
from tests.splits.reading import role_table, roles_in, train_and_test_ids


def roles(splitter, data):
    return roles_in(splitter.split(data))


def numbered(rows):
    return pd.DataFrame({"id": range(rows)})


@pytest.fixture(scope="module")
def data():
    return numbered(600).eval("user = id % 97").assign(y=lambda rows: (rows.id % 10 == 0).astype("int32"))


SPLITTERS = [
    splits.Holdout(0.3, 0.1, key="user", repeats=2),
    splits.KFold(2, repeats=2),
    splits.KFold(2, key="id", stratify="y"),
    splits.Holdout(key="user", stratify="y"),
    splits.Bootstrap(2, key="user"),
    splits.LeaveOneOut("y"),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=repr)
def test_folds_agree_with_roles_under_any_order_and_id_width(data, splitter):
    folds = splitter.split(data)
    shuffled = data[["y", "user", "id"]][::-1].astype("int16")
    expected = roles(splitter, shuffled)
    last = folds[-1]
    assert last.train.dtypes.tolist() == last.test.dtypes.tolist() == data.dtypes.tolist()
    train, test = train_and_test_ids(last)
    assert train == [id for id, role in sorted(expected.items()) for _ in range(role[-1])]
    assert test == sorted(id for id, role in expected.items() if role[-1] == -1)
    assert all(len(role) == len(folds) and 0 not in role for role in expected.values())
    if splitter.key == "user":
        assert all(role == expected[id % 97] for id, role in expected.items())


@settings(max_examples=20)
@given(seed=st.integers(), k=st.integers(2, 4), key=st.sampled_from([None, "user", ["user", "y"]]))
def test_k_folds_are_disjoint_and_complete(data, seed, k, key):
    folds = splits.KFold(k, key=key, seed=seed).split(data)
    train, test, *other_tests = (each.id.tolist() for each in (folds[0].train, *(fold.test for fold in folds)))
    assert sorted(chain(*other_tests)) == sorted(train)
    assert sorted(train + test) == data.id.tolist()


def test_assignments_are_pinned():
    ids = np.arange(40)
    data = pd.DataFrame({"id": ids, "name": [f"u{id}" for id in ids], "y": ids % 2, "team": ids // 3})
    maps = pa.array([[(f"u{id}", [id % 2, None])] for id in range(40)], pa.map_(pa.string(), pa.list_(pa.int64())))
    whole = pa.table({"id": ids, "x": ids / 4, "m": maps, "day": [date(2026, 1, 1)] * 40})

    def pinned(splitter, frame=data):
        found = roles(splitter, frame)
        if isinstance(splitter, splits.KFold):
            return "".join(str(found[id].index(-1)) for id in range(40))
        return "".join({-1: "T", -2: "V"}.get(found[id][-1], str(found[id][-1])) for id in range(40))

    assert [
        pinned(splits.KFold(5, key="id")),
        pinned(splits.KFold(3, key=["name", "y"], seed=7)),
        pinned(splits.KFold(3), whole),
        pinned(splits.Holdout(0.2, 0.2, key="name", repeats=2)),
        pinned(splits.Bootstrap(2, key="id")),
        pinned(splits.KFold(4, key="id", stratify="y")),
        pinned(splits.KFold(3, key="team", stratify="y")),
    ] == [
        "0444331434142003203133403031201102422310",
        "0110122201201011002110211110120201120112",
        "2010200010121202210011022101022022020112",
        "111T1V1TV111VTT11T11111111V111TT11V1TTV1",
        "32111T3121T211T12T11112223TT13TT2T1T2TTT",
        "0032232300223002223012031111230331311110",
        "1110002221110002220002221111111110002220",
    ]


@pytest.mark.ansi
def test_equal_keys_hash_alike_however_they_are_stored(spark):
    alike = [
        ["-7Y", "-7L", "CAST(-7 AS DECIMAL(9))", "CAST(-7 AS DECIMAL(38))"],
        ["CAST(7.5 AS DECIMAL(9, 2))", "CAST(7.5 AS DECIMAL(20, 2))"],
        ["CAST(7.25 AS DECIMAL(9, 2))"],
        [f"CAST({2**64 - 7} AS DECIMAL({digits}))" for digits in (20, 38)],
        ["'Al'"],
    ]
    if spark.version >= "4":
        alike[-1].append("'Al' COLLATE UNICODE")
        alike.append(["'al'", "'Al' COLLATE UTF8_LCASE", "'AL' COLLATE UNICODE_CI"])
    if spark.version >= "4.1":
        alike[-1].append("'AL ' COLLATE UNICODE_CI_RTRIM")
    data = spark.range(1).selectExpr(*(f"{sql} AS c{at}" for at, sql in enumerate(chain(*alike))))
    found = data.select(*(SparkKey(data, name).fingerprint for name in data.columns)).first()
    assert pd.factorize(np.array(found))[0].tolist() == [at for at, group in enumerate(alike) for _ in group]


def test_a_key_that_ignores_accents_is_refused(spark):
    if spark.version < "4":
        pytest.skip("collations need Spark 4")
    with pytest.raises(InputError, match="'name' has a collation that ignores accents"):
        splits.Holdout(key="name").split(spark.sql("SELECT 'José' COLLATE UNICODE_CI_AI AS name"))


def test_whole_rows_that_hold_the_time_of_the_query_are_refused(spark):
    with pytest.raises(InputError, match=r"current_timestamp\(\).*Pass key"):
        splits.Holdout().split(spark.range(9).withColumn("loaded", F.current_timestamp()))


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=[pytest.mark.on_spark, pytest.mark.ansi])])
def test_the_checks_look_past_the_first_rows(request, engine):
    data = numbered(11_000).eval("user = id * (id >= 10_500)").assign(holed=[*range(10_999), None])
    if engine == "spark":
        data = request.getfixturevalue("spark").range(0, 11_000, 1, 1)
        data = data.selectExpr("IF(id < 10500, 0, id) AS user", "NULLIF(id, 10999) AS holed")
    assert len(splits.KFold(3, key="user").split(data)) == len(splits.Bootstrap(3, key="user").split(data)) == 3
    with pytest.raises(InputError, match="is null in 1 row of 11,000"):
        splits.Holdout(key="holed").split(data)


def test_appending_rows_moves_no_old_row(data):
    for splitter in (splits.Holdout(key="id"), splits.KFold(3)):
        assert roles(splitter, data[:200]).items() <= roles(splitter, data).items()


def test_holdout_parts_have_their_shares_and_repeats_are_independent():
    folds = splits.Holdout(0.2, 0.1, key="id", repeats=2).split(numbered(50_000))
    pairs = {roles: n / 50_000 for roles, n in Counter(map(tuple, role_table(folds).tolist())).items()}
    share = {-1: 0.2, -2: 0.1, 1: 0.7}
    assert pairs == pytest.approx({(a, b): share[a] * share[b] for a in share for b in share}, abs=0.007)
    assert len(folds[0].validation) / 50_000 == pytest.approx(0.1, abs=0.005)
    assert folds.names == ("repeat_0", "repeat_1")


def test_many_folds_all_get_rows():
    sizes = Counter(splits.KFold(70, key="id").assign(numbered(7_000)).fold)
    assert sorted(sizes) == list(range(70))
    assert 60 < min(sizes.values()) <= max(sizes.values()) < 140


def test_whole_rows_of_any_type_keep_duplicates_together(spark):
    rows = [
        (id, dict([("a", id), ("b", None)][::order]), Vectors.dense([id, 1.0]), [{"k": 0.0 * order}], b"\0")
        for id in range(40)
        for order in (1, -1)
    ]
    data = spark.createDataFrame(rows, ["id", "a.b", "`v`", "${x}", "bytes"]).coalesce(1)
    data = data.withColumns({"none": F.lit(None), "nested": F.struct(F.create_map("id", "id").alias("m.n"))})
    placed = set(splits.KFold(3).assign(data).select("id", "fold").collect())
    assert len(placed) == 40
    assert {fold for _, fold in placed} == {0, 1, 2}


@pytest.mark.parametrize(
    "splitter",
    [
        splits.Holdout(key="k"),
        splits.KFold(key=["id", "k"], stratify="y"),
        splits.Bootstrap(key="k"),
        splits.LeaveOneOut("k"),
    ],
    ids=repr,
)
def test_a_null_key_is_an_error_with_a_count(data, splitter):
    holed = pa.table({"id": data.id, "y": data.y, "k": [np.nan, None, None, *data.id[3:] / 1]})
    with pytest.raises(InputError, match="is null in 3 rows of 600"):
        splitter.split(holed)


def test_spark_counts_null_keys_in_each_of_its_first_questions(spark):
    holed = spark.sql("VALUES (DOUBLE('NaN'), CURRENT_DATE), (NULL, CURRENT_DATE), (1, CURRENT_DATE) AS rows(k, day)")
    for splitter in (
        splits.Bootstrap(key="k"),
        splits.KFold(key="k", stratify="day"),
        splits.LeaveOneOut("k"),
        splits.TimeHoldout("day", "2026-01-01", key="k"),
    ):
        with pytest.raises(InputError, match="is null in 2 rows of 3"):
            splitter.split(holed)
    with pytest.raises(InputError, match="no rows"):
        splits.Holdout().split(holed.limit(0))


@pytest.mark.parametrize(
    ("splitter", "rows", "message"),
    [
        (splits.KFold(5, key="y"), 600, "would be empty: the data has only 2 keys"),
        (splits.KFold(5, key="y", stratify="y"), 600, "only 2 keys .* for 5 parts"),
        (splits.Holdout(0.01, key="id", stratify="y"), 10, "The test part would be empty"),
        (splits.Bootstrap(key="y"), 600, "would be empty in .* The data has 2 keys"),
        (splits.LeaveOneOut("id"), 1, "two keys or more"),
        (splits.Holdout(repeats=2), 0, "no rows"),
        (splits.KFold(stratify="y", stratify_bins=2), 0, "no rows"),
    ],
)
def test_no_fold_is_silently_empty(data, splitter, rows, message):
    with pytest.raises(InputError, match=message):
        splitter.split(data[:rows])


def test_k_folds_nest_inside_a_holdout_and_inside_other_k_folds():
    train = splits.Holdout(key="id").split(numbered(10_000))[0].train
    inner = splits.KFold(5, key="id").split(train)[0].train
    sizes = splits.KFold(4, key="id").assign(inner).fold.value_counts()
    assert sizes.tolist() == pytest.approx([1_600] * 4, rel=0.1)
    with pytest.raises(InputError, match="another seed"):
        splits.KFold(5, key="id").split(inner)


def test_a_holdout_inside_a_holdout_needs_another_seed():
    train = splits.Holdout(0.2, key="id").split(numbered(10_000))[0].train
    for inner, fraction in ((train[train.id < 600], 0.2), (train, 0.25)):
        with pytest.raises(InputError, match=r"earlier Holdout with seed=0.*another seed, such as seed=1"):
            splits.Holdout(fraction, key="id").split(inner)
    assert len(splits.Holdout(0.25, key="id", seed=1).split(train)[0].test) == pytest.approx(2_000, rel=0.05)


def test_assign_never_replaces_a_column(data):
    with pytest.raises(InputError, match="Pass column="):
        splits.KFold().assign(data.rename(columns={"y": "Fold"}))
    with pytest.raises(InputError, match="repeats=1"):
        splits.KFold(repeats=2).assign(data)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: splits.Holdout(20), "test_fraction must be a fraction"),
        (lambda: splits.Holdout(0), "above 0"),
        (lambda: splits.Holdout(0.7, 0.3), "nothing to train on"),
        (lambda: splits.KFold(1), "k must be a whole number from 2"),
        (lambda: splits.KFold(1_000, repeats=11), "limit of 10,000 folds"),
        (lambda: splits.KFold(stratify_bins=5), "needs stratify"),
        (lambda: splits.KFold(key=[]), "key must be a column name"),
        (lambda: splits.Bootstrap(seed=None), "seed must be"),
        (lambda: splits.MovingWindow("at", train="30"), "train must be"),
        (lambda: splits.TimeHoldout("at", "1/6/2026"), "cutoff must be"),
    ],
)
def test_bad_options_are_refused_at_once(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.classic
def test_mllib_cross_validates_on_assigned_folds(spark):
    from pyspark.ml.evaluation import RegressionEvaluator
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression
    from pyspark.ml.tuning import CrossValidator

    data = spark.range(0, 600, 1, 1).selectExpr("id % 97 AS user")
    features = VectorAssembler(inputCols=["user"], outputCol="features").transform(data)
    assigned = splits.KFold(2, key="user").assign(features.withColumn("label", 2.0 * F.col("user") + 1))
    validator = CrossValidator(
        estimator=LinearRegression(),
        estimatorParamMaps=[{}],
        evaluator=RegressionEvaluator(),
        numFolds=2,
        foldCol="fold",
    )
    assert validator.fit(assigned).avgMetrics == pytest.approx([0], abs=1e-6)
