"""Weak slices, set against what the model's own scores predict."""

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from tests.engine import local

BINARY = {"task": "binary", "label": "y", "score": "p"}


def loans(seed, risks=(0.002, 0.1, 0.35), size=12_000):
    random = np.random.default_rng(seed)
    band = random.integers(3, size=size)
    columns = {"band": np.array(["prime", "near", "sub"])[band], "p": np.array([0.002, 0.1, 0.35])[band]}
    columns |= {"y": random.random(size) < np.array(risks)[band], "w": random.uniform(0.5, 2, size)}
    return pd.DataFrame(columns | {"region": random.integers(5, size=size), "id": np.arange(size)})


def search(rows, **options):
    return es.find_slices(rows, **BINARY, columns=["band", "region"], **options)


@pytest.mark.parametrize("cluster", [None, "id"])
def test_calibration_finds_scores_that_are_too_low_and_too_high(cluster):
    rows = loans(0, (0.03, 0.1, 0.28))
    with local.cut_up(sizes=local.Sizes(small_chunk_rows=5000)):
        found = search(rows, metric="calibration", weight="w", cluster=cluster)
    assert found.table["slice"].tolist() == ["band=sub", "band=prime"]
    for row in es.WeakSlices.from_json(found.to_json()).table.itertuples():
        own = rows[rows["band"] == row.slice.removeprefix("band=")]
        assert (row.value, row.expected) == pytest.approx(np.average(own[["y", "p"]] * 1.0, 0, own["w"]), rel=1e-9)
        assert row.lower < row.value < row.upper
    assert "The scores are too low where band is prime." in str(found)
    assert "The scores are too high where band is sub." in str(found)


def test_copies_of_a_row_in_one_cluster_are_no_evidence():
    rows = loans(1, size=900).loc[np.repeat(np.arange(900), 30)]
    assert len(search(rows, metric="calibration").table) > 0
    assert search(rows, metric="calibration", cluster="id").table.empty


def test_a_search_by_calibration_needs_probabilities():
    with pytest.raises(es.InputError, match=r"calibration is undefined.*not probabilities"):
        search(loans(0).eval("p = 100 * p"), metric="calibration")


@pytest.mark.parametrize(("risk", "is_expected"), [(0.35, True), (0.9, False)])
def test_a_loss_that_the_scores_predict_is_said_to_be(risk, is_expected):
    found = search(loans(2, (0.002, 0.1, risk)))
    first = found.table.iloc[0]
    assert (first["slice"], first["as_expected"]) == ("band=sub", is_expected)
    assert first["expected"] == pytest.approx(-0.35 * np.log(0.35) - 0.65 * np.log(0.65), rel=1e-9)
    assert ("own scores predict there (0.6474)" in " ".join(str(found).split())) == is_expected


def test_a_custom_metric_has_no_expected_value():
    found = search(loans(2), custom={"gap": {"mean": lambda label, score: abs(label - score), "better": "lower"}})
    assert len(found.table) > 0
    assert found.table["expected"].isna().all()
    assert not found.table["as_expected"].any()


def test_costs_with_no_threshold_are_searched_at_the_best_one():
    rows = loans(3)
    found = search(rows.eval("amount = 5 * w"), costs={"fp": 1, "fn": "amount"})
    assert found.overall == pytest.approx(np.where(rows["p"] >= 0.35, ~rows["y"], rows["y"] * 5 * rows["w"]).mean())
    assert found.notes == ["The cost is at the best threshold, 0.35."]


def test_on_spark(spark):
    rows = loans(0, (0.03, 0.1, 0.28), 6000)
    here, there = (search(data, metric="calibration").table for data in (rows, spark.createDataFrame(rows)))
    assert len(here) == 2
    pd.testing.assert_frame_equal(here, there, rtol=1e-9)
