import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark._core.notes import NoteKind
from evalspark._results import old_notes
from tests.engine import local

KINDS = ["note_kind", "no_interval"]


@pytest.mark.parametrize(
    ("wording", "kinds"),
    [
        (None, (None, None)),
        (np.nan, (None, None)),
        ("at threshold 0.5", ("remark", None)),
        ("no interval: these rows show no variation to measure", (None, "no variation")),
        ("no interval: too few effective clusters of a class (under 5)", (None, "too few")),
        ("no interval: too many classes have under 5 rows", (None, "too few")),
        ("at threshold 1.0; no interval: under 5 false positives fix the threshold", ("remark", "too few")),
        ("no interval: a maximum says nothing about rows that were not seen", (None, "no method")),
        ("no interval: the limit is an extreme", (None, "no method")),
        ("no interval: the variance is not finite", (None, "no method")),
        ("the AUC is under 0.5: the score may be inverted", ("inverted", None)),
        (
            "the AUC is under 0.5: the score may be inverted; no interval: too few rows (under 10)",
            ("inverted", "too few"),
        ),
        ("counted as 0 where undefined: class 'these rows show no variation to measure'", ("remark", None)),
    ],
)
def test_the_first_releases_wording_of_a_row_gives_its_kinds(wording, kinds):
    assert tuple(old_notes.with_kinds({"note": [wording], "value": [0.5]}, "value")[name][0] for name in KINDS) == kinds


@pytest.mark.parametrize(
    ("wording", "kind"),
    [
        ("Left out for having no valid row: 1 slice.", NoteKind.EMPTY_SLICES),
        ("The cluster is null in 3 rows, which intervals treat as one cluster.", NoteKind.NULL_CLUSTER),
        ("'a', 'A' differ only in case or padding, and count as different classes.", NoteKind.LOOKALIKE_CLASSES),
        ("No label is the positive class, 1.", NoteKind.NO_POSITIVES),
        ("The scores in 's' are not probabilities, but hard classes use the default", NoteKind.DEFAULT_THRESHOLD),
        ("The same for every model, as it has no {score}", NoteKind.SAME_FOR_EVERY_MODEL),
    ],
)
def test_the_first_releases_wording_of_a_remark_gives_its_kind(wording, kind):
    assert old_notes.with_kind(wording).kind == kind


@pytest.fixture(scope="module")
def comparison():
    data = {"y": [0, 1] * 12, "g": ["a"] * 20 + ["b"] * 4, "flat": [0.5] * 24, "margin": [2.0, -2.0, -3.0] * 8}
    options = {"models": ["flat", "margin"], "metrics": ["roc_auc", "log_loss"], "slices": ["g"]}
    return local.compare(data, task="binary", label="y", **options)


def test_notes_have_kinds(comparison):
    kinds = comparison._detailed_metrics.set_index(["model", "slice", "metric"])[KINDS]
    assert kinds.loc["flat", "overall", "roc_auc"].tolist() == [None, NoteKind.NO_VARIATION]
    assert kinds.loc["flat", "g=b", "roc_auc"].tolist() == [None, NoteKind.TOO_FEW]
    assert kinds.loc["margin", "overall", "log_loss"].tolist() == [NoteKind.UNDEFINED, None]
    assert comparison._detailed_differences["note_kind"].tolist() == [None, NoteKind.UNDEFINED] * 3
    assert [note.kind for note in comparison._notes] == [NoteKind.DEFAULT_THRESHOLD]


def json_of_wording_alone(comparison):
    document = json.loads(comparison.to_json())
    del document["difference_note_kinds"]
    for result in document["results"]:
        del result["note_kinds"], result["metric_note_kinds"]
    return es.Comparison.from_json(json.dumps(document))


def pickle_of_wording_alone(comparison):
    """Release 0.1 pickled each object's attributes."""
    old = pickle.loads(pickle.dumps(comparison))
    for result in old._results.values():
        result._header = replace(result._header, notes=result.notes)
        del result._tables["metrics"]["note_kind"], result._tables["metrics"]["no_interval"]
        result.__setstate__(dict(vars(result)))
    old.__setstate__(vars(old) | {"_differences": old._differences.drop(columns=[*KINDS, "better"])})
    return old


@pytest.mark.parametrize(
    "reopened", [json_of_wording_alone, pickle_of_wording_alone, lambda each: es.Comparison.from_json(each.to_json())]
)
def test_a_stored_result_opens_with_the_same_kinds(comparison, reopened):
    copy = reopened(comparison)
    pd.testing.assert_frame_equal(copy._detailed_metrics, comparison._detailed_metrics)
    pd.testing.assert_frame_equal(copy._detailed_differences, comparison._detailed_differences)
    assert copy._notes == comparison._notes
