"""Rows are removed or damaged in every way that the ledger names, and it must count each and add up."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import evalspark as es
from tests.present.reading import read_words

AUC = {"task": "binary", "label": "y", "metrics": ["roc_auc"], "on_invalid": "drop"}
FATES = ["malformed", "no_time", "no_label", "invalid", "evaluated", "other_month"]
MARCH = {"day": {"from": "2026-03-01", "before": "2026-04-01"}}


def damaged(seed, folder, kind, size=400):
    """The rows with each one's fate, what `read` makes of their files, and the ledger that they must give."""
    random = np.random.default_rng(seed)
    shares = random.dirichlet([1 if kind == "csv" else 1e-9, 1, 1, 1, 10, 1])
    rows = pd.DataFrame({"id": np.arange(size), "fate": random.choice(FATES, size, p=shares), "day": "2026-03-05"})
    rows = rows.assign(y=random.integers(0, 2, size), p=random.random(size).round(6), q=random.random(size).round(6))
    rows.loc[rows["fate"] == "no_time", "day"] = None
    rows.loc[rows["fate"] == "other_month", "day"] = "2026-04-01"
    rows.loc[rows["fate"] == "invalid", "p"] = np.nan
    written, path = rows[["id", "day", "q", "p"]], folder / f"p.{kind}"
    if kind == "csv":
        written.assign(p=rows["p"].astype(object).mask(rows["fate"] == "malformed", "oops")).to_csv(path, index=False)
    else:
        written.to_parquet(path, row_group_size=64)

    strays = pd.DataFrame({"id": size + np.arange(random.integers(1, 9)), "y": 1})
    labels = pd.concat([rows.loc[rows["fate"] != "no_label", ["id", "y"]], strays])
    counts = rows["fate"].value_counts().reindex(FATES, fill_value=0).to_dict()
    unmatched = len(strays) + counts["malformed"] + counts["no_time"] + counts["other_month"]
    expected = counts | {"read": size - counts["other_month"], "unmatched_labels": unmatched, "filled": 0}
    del expected["other_month"]
    options = {"on_malformed": "drop"} if kind == "csv" else {}
    return (
        rows,
        lambda data=path, **more: es.read(data, labels=labels, key="id", where=MARCH, **options, **more),
        expected,
    )


def steps(result):
    ledger = result.ledger.set_index("step")["rows"]
    assert ledger["read"] - ledger[["malformed", "no_time", "no_label", "invalid"]].sum() == ledger["evaluated"]
    return ledger.to_dict()


def assert_accounted_for(result, rows, expected):
    assert expected.items() <= steps(result).items()
    kept = rows[rows["fate"] == "evaluated"]
    assert (result.rows, result.dropped) == (len(kept), expected["invalid"])
    assert result["roc_auc"] == pytest.approx(roc_auc_score(kept["y"], kept["p"]))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_accounted_for(seed, kind, tmp_path):
    rows, read, expected = damaged(seed, tmp_path, kind)
    assert_accounted_for(es.evaluate(read(), score="p", **AUC), rows, expected)
    assert expected.items() <= steps(es.compare(read(), models=["q", "p"], **AUC)).items()
    filled = steps(es.evaluate(read(missing={"fill": 0}), score="p", **AUC))
    assert (filled["filled"], filled["no_label"], filled["read"]) == (expected["no_label"], 0, expected["read"])


@pytest.mark.ansi
def test_every_route_gives_the_same_ledger(spark, tmp_path):
    rows, read, expected = damaged(7, tmp_path, "csv")
    assert_accounted_for(es.evaluate(read(), score="p", engine="spark", **AUC), rows, expected)
    rows, read, expected = damaged(8, tmp_path, "parquet")
    for data in (read(), read(spark.read.parquet(str(tmp_path / "p.parquet")))):
        assert_accounted_for(es.evaluate(data, score="p", engine="spark", **AUC), rows, expected)


def test_every_result_says_it_first_and_stores_it(tmp_path):
    _, read, expected = damaged(1, tmp_path, "csv")
    options = {"task": "binary", "label": "y", "score": "p", "on_invalid": "drop"}
    halves = es.bins("q", [0.5])
    results = [
        es.evaluate(read(), **options, charts=False),
        es.compare(read(), models=["p", "q"], **AUC),
        es.find_slices(read(), columns=[halves], **options),
        es.explain_change(read(), read(), by=[halves], metric="brier", **options),
    ]
    lost = expected["read"] - expected["evaluated"]
    for result in results:
        opening = repr(result).splitlines()[1]
        assert opening.startswith(f"Left out {lost} of {expected['read']} rows")
        assert f"{expected['malformed']} malformed, {expected['no_time']} with no time" in opening
        assert f"Left out {lost} of" in read_words(result).texts("es-notice")[0]
        assert str(expected["no_label"]) in json.dumps(json.loads(result.to_json())["ledger"])
        for stored in (type(result).from_json(result.to_json()), pickle.loads(pickle.dumps(result))):
            pd.testing.assert_frame_equal(stored.ledger, result.ledger)

    drift = es.drift(read(), reference={"q": [0.5]}, columns=["q"])
    assert f"{expected['no_time']} with no time" in repr(drift).splitlines()[1]
    assert es.Drift.from_json(drift.to_json()).ledger.equals(drift.ledger)


def test_nothing_is_said_when_every_row_counts():
    result = es.evaluate({"y": [0, 1], "p": [0.2, 0.9]}, score="p", **AUC)
    assert {step: rows for step, rows in steps(result).items() if rows} == {"read": 2, "evaluated": 2}
    assert "Left out" not in repr(result)
