"""Charts of ranking metrics against the cut, k."""

from collections.abc import Iterator
from functools import partial

from evalspark._present import drawing, wording
from evalspark._present.charts import ChartGroup, Models, TaskReport, champion, lines, quoted
from evalspark._present.page import Axes, Chart
from evalspark._present.wording import title
from evalspark._results.evaluation import Evaluation


def at_k(models: Models) -> Iterator[Chart]:
    for name in champion(models).curve("at_k").columns.drop("k"):
        meaning = champion(models)._metric(f"{name}_at_10").explanation.replace("top 10", "top k")
        caption = quoted(models, f"{name}_at_10") + meaning
        yield Chart(f"{name}_at_k", f"{_heading(name)} against k", caption, partial(_draw, models, name))


def _heading(name: str) -> str:
    return title(f"{name}_at_10", capital=True).removesuffix(" at 10")


def _draw(models: Models, name: str, ax: Axes) -> None:
    for model, style in lines(models):
        points = model.curve("at_k")
        ax.plot(points["k"], points[name], marker=".", **style)
    ax.set(xscale="log", xlabel="k, the number of items shown")
    cuts = max((model.curve("at_k")["k"].tolist() for model in models.values()), key=lambda own: own[-1])
    ax.set_xticks(cuts, [str(k) for k in cuts])
    ax.minorticks_off()
    ax.set_ylim(bottom=0)
    drawing.label(ax.yaxis, f"{_heading(name)} at k")


class RankingReport(TaskReport):
    def facts(self, result: Evaluation) -> list[str]:
        options = result.options
        query = [f"query {wording.joined(options['query'])}"] if options["query"] else []
        query += [f"relevant from {options['relevant_from']:g}"] if "relevant_from" in options else []
        query += [f"catalog of {options['catalog']:,} items"] if "catalog" in options else []
        query += ["unretrieved items ignored"] * ("unretrieved" in options)
        return query + ["exponential gain"] * (options["gain"] == "exponential")


REPORT = RankingReport(ChartGroup("Length of the list", "at_k", at_k))
