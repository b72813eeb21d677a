"""An error advises dropping rows only where that cannot flatter a model."""

import pytest

import evalspark as es

ROWS = {"y": [1, 2, 3, 4], "gappy_y": [1, None, 3, 4], "old": [1, 2, 3, 5], "new": [1, 2, None, None]}


@pytest.mark.parametrize(
    ("options", "may_drop"),
    [
        ({"task": "regression", "label": "gappy_y", "prediction": "old"}, True),
        ({"task": "regression", "label": "y", "prediction": "old", "weight": "gappy_y"}, True),
        ({"task": "regression", "label": "y", "prediction": "new"}, False),
        ({"task": "regression", "label": "gappy_y", "quantiles": {0.9: "new"}}, False),
        ({"task": "multiclass", "label": "y", "prediction": "new"}, False),
    ],
)
def test_dropping_is_advised_only_for_gaps_that_are_not_the_models(options, may_drop):
    with pytest.raises(es.InputError) as refusal:
        es.evaluate(ROWS, **options)
    assert ("on_invalid='drop'" in str(refusal.value)) == may_drop


def test_a_comparison_says_whose_gaps_cost_which_rows():
    options, said = {"task": "regression", "label": "y", "models": ["old", "new"]}, "estimate: 'new' in 2 rows. "
    with pytest.raises(es.InputError, match=f"{said}.*where"):
        es.compare(ROWS, **options)
    [note] = es.compare(ROWS, **options, on_invalid="drop").notes
    assert said in note
    assert "where" in note
