"""Numbers and metrics as a report writes them."""

import math
from collections.abc import Sequence

from evalspark._metrics.metric import Metric
from evalspark._metrics.registry import candidates, custom_metric

PERCENT_METRICS = ("mape", "mspe", "rmspe")
_TITLES = {
    **{name: name.upper() for name in ("rmse", "mse", "mae", "mape", "mspe", "rmspe", "msle", "rmsle", "mcc", "ks")},
    **{
        "ece": "ECE",
        "roc_auc": "ROC AUC",
        "roc_auc_macro": "macro ROC AUC",
        "f1": "F1",
        "f1_macro": "macro F1",
        "r2": "R²",
    },
    **{name: name.replace("_", " ") for name in ("average_precision", "log_loss", "balanced_accuracy", "error_rate")},
}


def describe(metric: str, task: str | None = None) -> Metric:
    """The registry's entry, with its explanation and direction. Any other name is a custom metric."""
    return next((each for each in candidates(metric) if task in (None, *each.tasks)), None) or custom_metric(metric)


def title(metric: str, *, capital: bool = False) -> str:
    """A metric's name in prose. Users' own names keep their spelling."""
    text = _TITLES.get(metric, metric)
    return text[0].upper() + text[1:] if capital and candidates(metric) else text


def explanation(metric: str, task: str | None = None) -> str:
    entry = describe(metric, task)
    direction = {"higher": " Higher is better.", "lower": " Lower is better.", "zero": " Zero is best.", None: ""}
    return entry.explanation.replace(", as a fraction", "") + direction[entry.better]


def number(value: float, metric: str = "", *, signed: bool = False, missing: str = "undefined") -> str:
    """About four digits, never rounded to zero, and a percentage where `metric` is a relative error."""
    if math.isnan(value):
        return missing
    value, unit = (100 * value, "%") if metric in PERCENT_METRICS else (value + 0.0, "")
    size, sign = abs(value), "+" if signed and value else ""
    if size and not 1e-4 <= size < 1e12:
        return f"{value:{sign}.2e}{unit}"
    decimals = max(0, 3 - int(math.log10(size))) if size >= 1 else 5 if 0 < size < 0.001 else 4
    return f"{value:{sign},.{decimals}f}{unit}"


def span(lower: float, upper: float, metric: str = "", *, signed: bool = False) -> str:
    """An interval, or nothing if there is none."""
    if math.isnan(lower) or math.isnan(upper):
        return ""
    return f"{number(lower, metric, signed=signed)} to {number(upper, metric, signed=signed)}"


def percent(share: float) -> str:
    """A share that is neither none nor all never reads as 0% or 100%."""
    if math.isnan(share):
        return "undefined"
    if 0 < share < 0.001:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "<0.0001%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def amount(value: float) -> str:
    """A count of rows, or a sum of weights."""
    return f"{value:,.0f}" if float(value).is_integer() and abs(value) < 1e15 else number(value)


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def level(confidence: float | None) -> str:
    return f"{100 * confidence:g}% interval" if confidence else "interval"


def joined(items: Sequence[str], most: int = 6) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
