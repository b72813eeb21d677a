"""A run that waits for its labels: which gates it can judge, and when it has waited too long."""

import datetime as dt
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalspark._core.errors import counted
from evalspark._core.ledger import Ledger
from evalspark._engine.labels import ZERO
from evalspark._nightly.config import NightlyConfig
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.judging import outcome_on_values
from evalspark._nightly.gates.verdicts import INCONCLUSIVE, Check, GateOutcome
from evalspark._nightly.history.records import OVERALL
from evalspark._nightly.window import WindowRows
from evalspark._results.comparison import Comparison
from evalspark._results.evaluation import Evaluation
from evalspark._tasks.options import parse_options

OVERDUE_AFTER = dt.timedelta(days=30)
LABEL_FREE_METRICS = ["selection_rate"]
_REASON = "it needs the labels"


def needs_labels(gate: Gate, config: NightlyConfig) -> bool:
    if gate.metric == "label_coverage":
        # With no `settle`, a limit on the coverage is how to hear that the labels have not come.
        return bool(config.settle) or gate.relative
    if gate.metric == "rows":
        # Predictions that never get a label are not evaluated, so more than `max` of them proves nothing yet.
        return config.skips_unlabelled and gate.max is not None
    return gate.metric not in LABEL_FREE_METRICS or gate.against == "baseline"


def waiting(gate: Gate, config: NightlyConfig) -> GateOutcome:
    """The outcome of a gate that needs labels. While they are not yet due, `inconclusive: fail` does not apply."""
    check = replace(Check.of_value(OVERALL, 0, math.nan), reason=_REASON)
    return (
        GateOutcome(gate, INCONCLUSIVE, _REASON, [check], 0, []) if config.settle else outcome_on_values(gate, [check])
    )


def without_labels(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `evaluate` or `compare` for the metrics that need no label. Some other column stands in."""
    predictions = [column for model in parse_options(**keywords).models for column in model.predictions]
    label = {"label": predictions[0]} if predictions else {"label": ZERO, "positive": None}
    nothing_else = {"custom": None, "costs": None, "extra_metrics": (), "baseline": False, "charts": False}
    return {**keywords, **label, **nothing_else, "metrics": LABEL_FREE_METRICS}


def ledger_of(window: WindowRows, result: Evaluation | Comparison | None) -> Ledger:
    """No row is evaluated yet. A prediction that `result` could not use is invalid, and the rest wait for a label."""
    own = result._header.ledger if result else Ledger()
    waiting = own.evaluated if result else window.rows
    causes = own.invalid_by_cause
    return replace(window.usable.ledger, no_label=waiting, filled=0, invalid=own.invalid, invalid_by_cause=causes)


def overdue(window_ends: Mapping[dt.date, dt.datetime], as_of: dt.datetime) -> str | None:
    """A warning, if any of these provisional runs is old. It is for a job that has no `settle` to finish them."""
    dates = sorted(date for date, end in window_ends.items() if as_of - end >= OVERDUE_AFTER)
    if not dates:
        return None
    return (
        f"After {OVERDUE_AFTER.days} days or more, history still lacks the labels of {counted(len(dates), 'run')}, "
        f"from {dates[0]} on. Check the labels and run those dates again, or set labels.settle to have that done."
    )
