"""How often 95% intervals hold the truth, and how often the paired test rejects for two equally good models.

Each simulated data set is one slice of a table, so all are evaluated together, by the real engine on Spark.
"""

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from scipy.special import expit, ndtri
from sklearn import metrics

import evalspark as es
from benchmarks.harness import DATA, start_spark

SETS, ROWS, CLUSTERS, POSITIVE = 2000, 2000, 250, 0.2
SETS_PER_CALL = 1000
BINARY = ["roc_auc", "average_precision", "f1", "log_loss", "ks", "recall_at_fpr_0.1", "recall_at_precision_0.5"]
REGRESSION = ["rmse", "r2"]


def simulate(seed: int, sets: int, correlation: float) -> pd.DataFrame:
    """Every random term, the one behind the label included, has this correlation within a cluster."""
    random = np.random.default_rng(seed)
    cluster = np.arange(sets * ROWS) // (ROWS // CLUSTERS)

    def noise() -> np.ndarray:
        shared, own = random.normal(size=sets * CLUSTERS)[cluster], random.normal(size=len(cluster))
        return np.asarray(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)

    y, signal, common = noise() < ndtri(POSITIVE), noise(), noise()
    columns = {"set": np.arange(sets * ROWS) // ROWS, "cluster": cluster, "y": y, "amount": signal + 0.7 * common}
    for model in "ab":
        columns[f"score_{model}"] = expit(1.4 * (1.4 * y + 0.8 * common + 0.6 * noise()) - 2.3)
        columns[f"estimate_{model}"] = signal + 0.4 * noise()
    return pd.DataFrame(columns)


def truths() -> dict[str, float]:
    """By scikit-learn, from 10 million independent rows. Clustering changes no row's distribution."""
    rows = simulate(0, 5000, 0)
    y, score, amount, estimate = (rows[name].to_numpy() for name in ("y", "score_a", "amount", "estimate_a"))
    fpr, tpr, _ = metrics.roc_curve(y, score)
    precision = tpr[1:] * y.mean() / (tpr[1:] * y.mean() + fpr[1:] * (1 - y.mean()))
    return {
        "roc_auc": metrics.auc(fpr, tpr),
        "average_precision": metrics.average_precision_score(y, score),
        "f1": metrics.f1_score(y, score >= 0.5),
        "log_loss": metrics.log_loss(y, score),
        "ks": (tpr - fpr).max(),
        "recall_at_fpr_0.1": tpr[fpr <= 0.1].max(),
        "recall_at_precision_0.5": tpr[1:][precision >= 0.5].max(),
        "rmse": metrics.root_mean_squared_error(amount, estimate),
        "r2": metrics.r2_score(amount, estimate),
    }


def stored_sets(spark: SparkSession, seed: int, correlation: float) -> DataFrame:
    DATA.mkdir(parents=True, exist_ok=True)
    path = DATA / f"coverage-{seed}.parquet"
    simulate(seed, SETS_PER_CALL, correlation).to_parquet(path, row_group_size=250_000)
    return spark.read.parquet(str(path))


def outcomes(data: DataFrame, cluster: str | None, truth: dict[str, float]) -> pd.DataFrame:
    """A row for each data set and metric: whether its interval held the truth, and whether the test rejected."""
    parts = []
    for task, label, column, names in (
        ("binary", "y", "score", BINARY),
        ("regression", "amount", "estimate", REGRESSION),
    ):
        models = {model: f"{column}_{model}" for model in "ab"}
        comparison = es.compare(
            data, task=task, label=label, models=models, metrics=names, slices=["set"], cluster=cluster
        )
        rows = comparison["a"].metrics.merge(comparison.differences[["slice", "metric", "p_value"]])
        parts.append(rows[rows["slice"] != "overall"])
    rows = pd.concat(parts)
    covered = rows["metric"].map(truth).between(rows["lower"], rows["upper"])
    return pd.DataFrame({"metric": rows["metric"], "covered": covered, "rejected": rows["p_value"] < 0.05})


def main() -> None:
    spark, truth = start_spark("2g"), truths()
    shares = {}
    for first_seed, kind, correlation, cluster in ((100, "independent", 0.0, None), (200, "clustered", 0.5, "cluster")):
        seeds = range(first_seed, first_seed + SETS // SETS_PER_CALL)
        found = pd.concat([outcomes(stored_sets(spark, seed, correlation), cluster, truth) for seed in seeds])
        shares[kind] = 100 * found.groupby("metric", sort=False).mean()
    print(f"Percent of {SETS:,} data sets (targets: 93 to 97 covered, 3 to 7 rejected)")
    print(pd.concat(shares, axis=1).round(1).to_string())


if __name__ == "__main__":
    main()
