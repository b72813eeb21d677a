"""What intervals and comparisons cost, beside point estimates."""

from functools import partial

import evalspark as es
from benchmarks.data import predictions
from benchmarks.harness import report_ratio, start_spark, timed


def main() -> None:
    data = predictions(start_spark())
    one = partial(es.evaluate, data, task="binary", label="y", score="score")
    two = partial(es.compare, data, task="binary", label="y", models=["score", "challenger"])
    points, _ = timed("All binary metrics and curves", one, runs=2)
    for kind, cluster in (("independent", None), ("clustered", "user")):
        bounded, _ = timed(f"With intervals, {kind} rows", partial(one, confidence=0.95, cluster=cluster), runs=2)
        report_ratio(f"{kind} intervals against point estimates", bounded / points, at_most=2.5)
        compared, _ = timed(f"Two models compared, {kind} rows", partial(two, cluster=cluster), runs=1)
        report_ratio(f"{kind} comparison against one model with intervals", compared / bounded, at_most=4)


if __name__ == "__main__":
    main()
