"""Charts as SVG, or on a caller's axes. Only this module loads matplotlib for them."""

import io
import re
import threading
import warnings

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evalspark._core.errors import InputError, suggestion
from evalspark._present.drawing import GREY, INK, plain
from evalspark._present.page import Chart, Page

# Nearer the largest float, matplotlib overflows as it places ticks, which for a caller's axes is long after `plot`.
_LARGEST = 1e300
_WIDTH, _WIDE = 4.2, 11.0
_STYLE = {
    # The browser sets the text, so it can be searched, and any script has its glyphs.
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9edf1",
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    **dict.fromkeys(("legend.fontsize", "xtick.labelsize", "ytick.labelsize"), 8),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}
# A style is global to matplotlib while it is in force.
_STYLE_LOCK = threading.RLock()


def plot(page: Page, name: str, ax: Axes | None) -> Axes:
    """Draw one of a page's charts. A caller's axes keep the caller's style."""
    charts = page.charts()
    if not isinstance(name, str) or name not in charts:
        advice = [suggestion(name, charts) if charts else "It has no charts.", page.missing_charts]
        raise InputError(f"This result has no chart named {name!r}. {' '.join(filter(None, advice))}")
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}. Pass one, or leave ax out.")
    chart = charts[name]
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(_WIDE if chart.wide else 6, chart.height * 1.3), layout="constrained")
    legend_lines = _draw(chart, ax)
    ax.set_title(plain(chart.title, 70), pad=8 + 16 * legend_lines)
    return ax


def svg(chart: Chart, salt: str, *, wide: bool = False) -> str:
    """The chart as an element of a page. `salt` keeps its ids apart from those of the page's other charts."""
    text = io.StringIO()
    with _STYLE_LOCK, style.context(["default", {**_STYLE, "svg.hashsalt": salt}]), warnings.catch_warnings():
        # matplotlib only measures the text here, so its own font need not have the glyphs.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDE if wide else _WIDTH, chart.height), layout="constrained")
        _draw(chart, figure.subplots())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return _inline(text.getvalue())


def _draw(chart: Chart, ax: Axes) -> int:
    """Draw the chart with a legend above it, where it hides no data. Returns how many lines the legend takes."""
    ax.locator_params(axis="x", nbins=5)
    try:
        with np.errstate(over="raise"):
            chart.draw(ax)
            fits = np.abs([ax.get_xlim(), ax.get_ylim()]).max() < _LARGEST
    except (FloatingPointError, OverflowError):
        fits = False
    if not fits:
        raise InputError(f"The chart {chart.name!r} has values too large to draw. Rescale the data.")
    lengths = sorted(map(len, ax.get_legend_handles_labels()[1]))
    columns = 3 if sum(lengths[-3:]) <= 33 else 2
    if lengths:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, borderaxespad=0.1, columnspacing=1.2)
    return -(-len(lengths) // columns)


def _inline(document: str) -> str:
    """Drop what would clash in a page: matplotlib's rule for `*`, its fixed size and its numbered ids."""
    opening = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', document)
    assert opening is not None
    body = re.sub(r"<style.*?</style>", "", document[opening.end() :], flags=re.DOTALL)
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    body = re.sub(r'<path [^>]*?\bd="[^"]*"', lambda path: re.sub(r"(\.\d\d)\d+|\s(?=\s)", r"\1", path[0]), body)
    body = re.sub(r">\s+<", "><", body)
    return f'<svg {opening[1]} aria-hidden="true">{body.strip()}'
