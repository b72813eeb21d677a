"""The presentation methods that every result shares."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from evalspark._present.page import Page


class Reportable:
    """Reports come after results in the flow of data, and load matplotlib, so they are imported on first use."""

    def _page(self) -> "Page":
        """What this result's report says."""
        raise NotImplementedError

    def _report(self, title: str | None = None) -> "Page":
        import numpy as np

        # A value too large for a float is reported as undefined, which a warning would only repeat.
        with np.errstate(all="ignore"):
            page = self._page()
        return page.titled(getattr(self, "title", None) if title is None else title)

    def __repr__(self) -> str:
        from evalspark._present import text

        return text.as_text(self._report())

    def to_html(self, path: str | os.PathLike[str] | None = None, *, title: str | None = None) -> str:
        """Return the report as one self-contained page, and write it to `path` (local or a cloud URI) if given.

        >>> rows = pd.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 4.0]})
        >>> result = es.evaluate(rows, task="regression", label="y", prediction="p", metrics=["mae"])
        >>> "<title>Prices in May</title>" in result.to_html(title="Prices in May")
        True
        """
        from evalspark._io.files import write_file
        from evalspark._present import markup

        text = markup.document(self._report(title))
        if path is not None:
            write_file(path, text)
        return text

    def _repr_html_(self) -> str:
        from evalspark._present import markup

        return markup.fragment(self._report())

    def plot(self, name: str, ax: "Axes | None" = None) -> "Axes":
        """Draw one of the report's charts. An unknown name is an error that lists this result's charts."""
        from evalspark._present import figures

        return figures.plot(self._report(), name, ax)

    def log_to_mlflow(self, *, run_id: str | None = None, prefix: str = "") -> str:
        """Log metrics, tables and the report to `run_id`, the active run or a new one. Returns the run's id.

        `prefix` starts every name. The report is `report.html`, and each table is `NAME.json`. Undefined values are
        left out, and a character that MLflow refuses in a name becomes `_`. Logging again replaces the tables.

        Names:
            Evaluation: rows, dropped, roc_auc, roc_auc_lower, roc_auc_upper, roc_auc_baseline and so on. The tables
                are metrics, per_class and confusion.
            Comparison: new/roc_auc, new/roc_auc_difference with its bounds, and new/roc_auc_p_adjusted. The tables are
                metrics and differences.
            SplitCheck: ok, errors, warnings, train_rows, test_rows and psi/COLUMN. The tables are findings and shift.
            CrossValidation: train_rmse, test_rmse, pooled_rmse and so on. The tables are folds and summary.
            Search: Those of the best candidate, and holdout_rmse and so on. The tables are trials and folds.
            LearningCurve: test_rmse_at_0.25 and so on. The tables are points and folds.
        """
        from evalspark._present import tracking

        return tracking.log(self._report(), run_id, prefix)
