"""Numbers and metrics as a report writes them."""

import math

from evalspark._metrics.metric import Metric
from evalspark._metrics.registry import candidates, custom_metric

PERCENT_METRICS = ("mape", "mspe", "rmspe")


def describe(metric: str, task: str | None = None) -> Metric:
    """The registry's entry, with its explanation and direction. Any other name is a custom metric."""
    return next((each for each in candidates(metric) if task in (None, *each.tasks)), None) or custom_metric(metric)


def number(value: float, metric: str = "", *, signed: bool = False, missing: str = "undefined") -> str:
    """About four digits, and a percentage where `metric` is a relative error."""
    if math.isnan(value):
        return missing
    value, unit = (100 * value, "%") if metric in PERCENT_METRICS else (value + 0.0, "")
    size, sign = abs(value), "+" if signed and value else ""
    if size and not 1e-4 <= size < 1e12:
        return f"{value:{sign}.2e}{unit}"
    decimals = 4 if size < 1 else max(0, 3 - int(math.log10(size)))
    if 0 < size < 0.01:
        decimals = 1 - math.floor(math.log10(size)) + 1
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


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
