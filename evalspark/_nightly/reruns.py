"""What a run may replace. History keeps one run for a name and date, so a rerun must not be worth less."""

import datetime as dt

from evalspark._core.errors import counted
from evalspark._nightly.history.past import StoredRun
from evalspark._nightly.outputs import RerunRefused
from evalspark._nightly.window import WindowRows

# Corrections may take a few rows away. A rerun that keeps less than this share has clearly fewer.
_LEAST_KEPT = 0.9


def check_rerun(stored: StoredRun | None, window: WindowRows, *, is_final: bool, replace: bool) -> str | None:
    """Refuse a rerun that would lose something, unless `replace`. Then return a warning that says what is lost."""
    loss = stored and _loss(stored, window, is_final)
    if loss and not replace:
        raise RerunRefused(
            f"This run would remove a stored one: {loss}. History is unchanged. To keep both, give this job a name "
            "of its own. To replace it, give --replace (in Python, replace=True)."
        )
    return f"This run REPLACED a stored one: {loss}." if loss else None


def _loss(stored: StoredRun, window: WindowRows, is_final: bool) -> str | None:
    start, end = (bound.astimezone(dt.timezone.utc) for bound in window.bounds)
    if (stored.start, stored.end) != (start, end):
        return (
            f"that covered {stored.start:%Y-%m-%d %H:%M} to {stored.end:%Y-%m-%d %H:%M} UTC, "
            f"and this covers {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
        )
    if stored.has_metrics and not is_final:
        return "that has metrics, and this is waiting for labels"
    if stored.has_metrics and window.labelled < _LEAST_KEPT * stored.labelled:
        return f"that had {counted(stored.labelled, 'labelled row')}, and this has {window.labelled:,}"
    if window.rows < _LEAST_KEPT * stored.rows:
        return f"that had {counted(stored.rows, 'prediction')}, and this has {window.rows:,}"
    return None
