"""What the rest of the package may ask about a kind of prediction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from evalspark._core.notes import Note
    from evalspark._kernels.needs import Needs, Request
    from evalspark._kernels.reducers.reducer import Reducer
    from evalspark._kernels.spec import Array
    from evalspark._kernels.state.totals import Totals
    from evalspark._tasks.columns import DataColumn
    from evalspark._tasks.evidence import Evidence
    from evalspark._tasks.metric import Family, Metric
    from evalspark._tasks.options import ModelColumns, Options


class Task:
    name: str
    estimate: Literal["score", "prediction"]
    """What a model's column is, when it is named with no role."""
    has_classes = False
    """Whether labels and predictions are classes rather than amounts."""
    has_positive_class = False
    """Whether one class is the positive one."""
    has_threshold = False
    """Whether a threshold turns a score into a prediction."""
    scores_each_class = False
    """Whether a score has a number for each class."""
    has_lists = False
    """Whether labels and predictions are arrays of items."""
    has_tags = False
    """Whether each row has a set of tags, which results list as they would classes."""
    has_tag_columns = False
    """Whether the label, and a score or prediction, has a column for each tag."""
    own_options: tuple[str, ...] = ()
    """The options that no task takes unless it lists them here."""
    metrics: tuple[Metric, ...]
    """In the order that results list them. All are computed by default where the columns allow."""
    on_request: tuple[Metric, ...] = ()
    families: tuple[Family, ...] = ()
    """Both have more metrics, which are computed only when they are named."""
    headlines: tuple[str, ...]
    """The metrics that lead a report, best first. The first that is defined ranks slices and models."""
    rates: tuple[str, ...] = ()
    """Metrics of hard classes that groups can be compared on, whether or not they were asked for."""
    error_rates: tuple[str, ...] = ()
    """Those of them in which a report points to a large gap. The others differ wherever the groups' labels do."""
    charts: tuple[str, ...] = ()
    """The charts of a report, in order."""
    chart_needs: Needs
    baseline_name = "best constant"
    baseline_meaning = "The best constant gives every row the same answer."

    def form(self, options: Mapping[str, Any]) -> Task:
        """The task as a call with these options uses it, for one whose data can be laid out in several ways."""
        return self

    def find_metric(self, name: str) -> Metric | None:
        listed = next((metric for metric in self.metrics + self.on_request if metric.name == name), None)
        return listed or next((metric for family in self.families if (metric := family.member(name))), None)

    def check_model(self, model: ModelColumns) -> None:
        """Raise InputError for columns that the task cannot take together."""

    def check_options(self, options: Options) -> None:
        """Raise InputError for options that the task cannot take together."""

    def check_label(self, label: DataColumn) -> None:
        """Raise InputError for a label whose type needs a message of the task's own."""

    def check_fitting(self) -> None:
        """Raise InputError if `cross_validate`, `tune` and `learning_curve` cannot fit models for the task."""

    def default_metrics(self, options: Options) -> tuple[Metric, ...]:
        """What is computed where none is named, if the columns allow."""
        return self.metrics

    def lacking(self, metric: Metric, options: Options) -> str | None:
        """Which of the task's own options the metric needs and was not given."""
        return None

    def column_of_classes(self, label: DataColumn) -> DataColumn:
        """The column whose type the classes have."""
        return label

    def reducer(self, options: Options, label: DataColumn, classes: tuple[Any, ...] | None) -> Reducer:
        """The task's work beside the rows. `classes` are those of the options, in the label's type."""
        raise NotImplementedError

    def classes(self, totals: Totals, request: Request, options: Options) -> dict[Any, Any]:
        """Judge the class values that the first scan found, and raise InputError if they do not fit.

        The keys are the classes of `totals` in their final order, and the values what the user calls them.
        """
        return {}

    def chart_tables(self, evidence: Evidence) -> dict[str, dict[str, Array]]:
        """The tables of curves that only this task has. Each has a column `slice`."""
        return {}

    def remarks(self, evidence: Evidence, options: Options) -> Iterable[Note]:
        """What is allowed, but should be pointed out to a reader of one model's result."""
        return ()
