"""A tag that a row was not judged on, and a series with no scale, leave out only what needs them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import evalspark as es
from evalspark._engine import job
from evalspark._kernels.spec import Sizes

TAGS = ["a", "b", "c"]
SCORES, RIVAL = [f"p_{tag}" for tag in TAGS], [f"q_{tag}" for tag in TAGS]
MULTILABEL = {"task": "multilabel", "label": TAGS, "score": SCORES}


@pytest.fixture(scope="module")
def tagged():
    """No row of the first third, which is the slice g=0, was judged on c."""
    random, size = np.random.default_rng(0), 600
    rows = pd.DataFrame({"g": np.arange(size) // 200, "w": random.integers(1, 4, size)})
    for tag, unjudged in zip(TAGS, (0, 0.3, 0.2), strict=True):
        truth = random.random(size) < 0.4
        for model in "pq":
            rows[f"{model}_{tag}"] = np.clip(0.35 + 0.3 * truth + random.normal(0, 0.25, size), 0, 1).round(2)
        rows[tag] = np.where(random.random(size) < unjudged, np.nan, truth)
    rows.loc[rows["g"] == 0, "c"] = np.nan
    rows.loc[rows["b"].isna(), "p_b"] = np.nan
    return rows


def by_scikit_learn(rows):
    judged = [rows.dropna(subset=[tag]) for tag in TAGS]
    each = [(own[tag], own[f"p_{tag}"], own["w"]) for tag, own in zip(TAGS, judged, strict=True) if len(own)]
    pooled = [np.concatenate(parts) for parts in zip(*each, strict=True)]
    formulas = {
        "roc_auc": lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w),
        "average_precision": lambda y, p, w: metrics.average_precision_score(y, p, sample_weight=w),
        "f1": lambda y, p, w: metrics.f1_score(y, p >= 0.5, sample_weight=w),
        "precision": lambda y, p, w: metrics.precision_score(y, p >= 0.5, sample_weight=w),
    }
    wanted = {f"{name}_micro": formula(*pooled) for name, formula in formulas.items()}
    wanted |= {f"{name}_macro": np.mean([formula(*own) for own in each]) for name, formula in formulas.items()}
    has, given = rows[TAGS].to_numpy() == 1, (rows[SCORES].to_numpy() >= 0.5) & rows[TAGS].notna().to_numpy()
    return wanted | {
        "hamming_loss": metrics.zero_one_loss(pooled[0], pooled[1] >= 0.5, sample_weight=pooled[2]),
        "subset_accuracy": metrics.accuracy_score(has, given, sample_weight=rows["w"]),
        "f1_samples": metrics.f1_score(has, given, average="samples", zero_division=1, sample_weight=rows["w"]),
    }


def test_each_tag_is_scored_on_the_rows_that_were_judged_on_it(tagged):
    result = es.evaluate(tagged, **MULTILABEL, weight="w", slices=["g"])
    for own, rows in [(result, tagged), (result.slice(g=0), tagged[tagged["g"] == 0])]:
        wanted = by_scikit_learn(rows)
        assert {name: own[name] for name in wanted} == pytest.approx(wanted)
    ledger = dict(result.ledger.to_numpy())
    assert (ledger["evaluated"], ledger["invalid"]) == (600, 0)
    assert [ledger.get(f"left_out_of_{tag}", 0) for tag in TAGS] == tagged[TAGS].isna().sum().tolist()


def test_a_tag_has_the_intervals_of_a_binary_task_on_its_judged_rows(tagged):
    table = es.evaluate(tagged, **MULTILABEL, confidence=0.95).metrics.set_index(["class", "metric"])
    alone = es.evaluate(tagged.dropna(subset=["b"]), task="binary", label="b", score="p_b", confidence=0.95)
    for name in ("roc_auc", "precision", "recall"):
        assert tuple(table.loc[("b", name), ["lower", "upper"]]) == pytest.approx(alone.interval(name))


def test_the_interval_of_a_macro_auc_adds_up_each_rows_judged_tags(tagged):
    influence = np.zeros(len(tagged))
    for tag in TAGS:
        score, having, lacking = tagged[f"p_{tag}"].to_numpy(), tagged[tag] == 1, tagged[tag] == 0
        wins = (np.sign(score[having, None] - score[lacking]) + 1) / 2
        for side, placements in ((having, wins.mean(axis=1)), (lacking, wins.mean(axis=0))):
            influence[side] += (placements - wins.mean()) / np.sqrt(side.sum() * (side.sum() - 1)) / len(TAGS)
    result = es.evaluate(tagged, **MULTILABEL, metrics="roc_auc_macro", confidence=0.95, auc_interval="normal")
    lower, upper = result.interval("roc_auc_macro")
    assert (upper - lower) / 2 == pytest.approx(1.959964 * np.linalg.norm(influence))


@pytest.mark.parametrize("cluster", [None, "id"])
def test_chunks_with_no_judgement_of_a_tag_change_no_comparison(tagged, monkeypatch, cluster):
    rows = tagged.assign(id=np.arange(len(tagged)) // 2)
    options = {"task": "multilabel", "label": TAGS, "models": {"p": SCORES, "q": RIVAL}, "slices": ["g"]}
    whole = es.compare(rows, **options, cluster=cluster)
    monkeypatch.setattr(job, "SIZES", Sizes(small_chunk_rows=150, chunk_rows=1200, range_rows=800))
    chunked = es.compare(rows, **options, cluster=cluster)
    assert whole.differences["p_value"].notna().all()
    pd.testing.assert_frame_equal(chunked.differences, whole.differences)


def test_spark_leaves_out_the_same_pairs(tagged, spark):
    options = MULTILABEL | {"slices": ["g"], "confidence": 0.95}
    here, there = (es.evaluate(tagged, **options, engine=engine) for engine in ("local", "spark"))
    pd.testing.assert_frame_equal(there.metrics, here.metrics)
    pd.testing.assert_frame_equal(there.ledger, here.ledger)


def test_the_best_constant_is_judged_on_the_same_pairs(tagged):
    names = ["f1_micro", "hamming_loss", "precision_micro"]
    result = es.evaluate(tagged, **MULTILABEL, metrics=names, baseline=True)
    labels = tagged[TAGS].to_numpy()
    judged = ~np.isnan(labels)
    constants = [np.broadcast_to(chosen, labels.shape)[judged] for chosen in np.ndindex(2, 2, 2)]
    wanted = [
        best(formula(labels[judged], given) for given in constants[first:])
        for best, formula, first in [
            (max, metrics.f1_score, 1),
            (min, metrics.zero_one_loss, 0),
            (max, metrics.precision_score, 1),
        ]
    ]
    assert [result.baseline(name).value for name in names] == pytest.approx(wanted)


def test_a_row_needs_one_label_and_a_score_for_each_judged_tag():
    rows = {"a": [1, None, 0], "b": [None, None, 1], "p_a": [0.9, 0.2, None], "p_b": [None, 0.3, 0.8]}
    with pytest.raises(
        es.InputError, match="2 of 3 rows are invalid: a is null in 1; b is null in 1; p_a is null in 1"
    ):
        es.evaluate(rows, task="multilabel", label=["a", "b"], score=["p_a", "p_b"])


def test_rows_with_no_scale_are_left_out_of_mase_alone():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"y": random.random(60), "p": random.random(60), "scale": [0, None, 0.5, 2, 1, 4] * 10})
    options = {"task": "regression", "label": "y", "prediction": "p", "scale": "scale", "confidence": 0.95}
    result, scaled = es.evaluate(rows, **options, slices=["scale"]), rows[rows["scale"] > 0]
    assert result["mase"] == pytest.approx(((scaled["y"] - scaled["p"]).abs() / scaled["scale"]).mean())
    assert result["mae"] == pytest.approx(metrics.mean_absolute_error(rows["y"], rows["p"]))
    assert result.interval("mase") == pytest.approx(es.evaluate(scaled, **options).interval("mase"))
    assert dict(result.ledger.to_numpy())["left_out_of_mase"] == 20
    flat = result.slice(scale=0).metrics.set_index("metric").loc["mase"]
    assert np.isnan(flat["value"])
    assert flat["note"] == "no row has a scale above zero"


def test_a_tag_that_no_row_was_judged_on_does_not_narrow_the_macro_average_precision(tagged):
    options = {"task": "multilabel", "metrics": ["average_precision_macro"], "confidence": 0.95}
    with_it = es.evaluate(tagged, label=TAGS, score=SCORES, slices=["g"], **options).slice("g=0")
    without = es.evaluate(tagged[tagged["g"] == 0], label=TAGS[:2], score=SCORES[:2], **options)
    assert with_it.interval("average_precision_macro") == pytest.approx(without.interval("average_precision_macro"))
