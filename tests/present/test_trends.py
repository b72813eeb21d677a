"""Slices of time and horizons are drawn in order, as lines."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import evalspark as es
from evalspark.splits import MovingWindow

DAYS = np.repeat(np.arange(70), 20)
ROWS = pd.DataFrame({"day": pd.Timestamp("2026-01-05") + pd.to_timedelta(DAYS, "D"), "y": 0.0, "p": DAYS // 7 % 4})
REGRESSION = {"task": "regression", "label": "y", "metrics": ["mae"]}
WEEKS = es.bins("day", every="1w")


def lines(result, name):
    ax = result.plot(name, Figure().subplots())
    return {line.get_label(): line for line in ax.lines}


def test_weeks_are_a_line_and_a_table_in_their_own_order():
    rows = ROWS.assign(day=ROWS["day"].mask(ROWS.index < 5), shop=np.resize(["a", "$b$"], len(ROWS)))
    result = es.evaluate(rows, **REGRESSION, prediction="p", slices=[WEEKS, [WEEKS, "shop"]], confidence=0.95)
    [trend, _] = lines(result, "slices:day").values()
    assert list(trend.get_xdata()) == list(pd.date_range("2026-01-05", periods=10, freq="7D"))
    assert list(trend.get_ydata()) == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1]
    assert list(lines(result, "slices:day & shop")) == [r"\$b\$", "a", "overall"]
    text = repr(result).partition("By day: ")[2]
    assert text.index("day=2026-01-05") < text.index("day=2026-01-26") < text.index("day=null")


def test_a_comparison_draws_its_differences():
    result = es.compare(ROWS.assign(q=1.0), **REGRESSION, models=["q", "p"], slices=[WEEKS])
    [trend, _] = lines(result, "slices:day").values()
    assert list(trend.get_ydata()) == [-1, 0, 1, 2, -1, 0, 1, 2, -1, 0]


def test_a_backtest_draws_its_horizons_and_its_weeks():
    windows = MovingWindow("day", train="28d", test="14d")
    rows = ROWS.assign(y=DAYS * 1.0, x=0.0)
    cv = es.cross_validate(Ridge(), rows, **REGRESSION, features=["x"], splitter=windows, slices=["horizon", WEEKS])
    [trend, _] = lines(cv, "slices:horizon").values()
    # The mean of 28 days is 14.5 days behind the first day after them.
    assert list(trend.get_ydata()) == pytest.approx(14.5 + np.arange(14))
    assert list(np.diff(trend.get_xdata())) == [1] * 13
    assert len(next(iter(lines(cv, "slices:day").values())).get_xdata()) == 6


@pytest.mark.parametrize("values", [["2026-01-01", "soon"], ["2026-01-01", "9999-12-31"], [1, 2]])
def test_other_values_are_ranked(values):
    result = es.evaluate(ROWS.assign(g=np.resize(values, len(ROWS))), **REGRESSION, prediction="p", slices=["g"])
    assert "worst first" in repr(result)
