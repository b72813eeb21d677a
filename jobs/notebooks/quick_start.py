# Databricks notebook source
# MAGIC %md
# MAGIC # evalspark quick start
# MAGIC
# MAGIC Evaluate a churn model, find where it is weak, and test whether a new one beats it. The data is made up below,
# MAGIC so the notebook runs as it is, on serverless or on a cluster.
# MAGIC
# MAGIC First add the evalspark wheel to the notebook's environment or the cluster's libraries. Leave out the `[spark]`
# MAGIC extra: Databricks brings its own PySpark.

# COMMAND ----------

# ruff: noqa: B018, F821
import tempfile
from pathlib import Path

from pyspark.sql import functions as F

import evalspark as es

# COMMAND ----------

# MAGIC %md
# MAGIC ## Predictions
# MAGIC
# MAGIC One row for each prediction, with its label. For your own, use `spark.table("catalog.schema.predictions")`.

# COMMAND ----------


def probability(margin):
    return 1 / (1 + F.exp(-margin))


customers = spark.range(20_000).select(
    F.element_at(F.array(*map(F.lit, ["BR", "DE", "JP", "US"])), (F.col("id") % 4 + 1).cast("int")).alias("country"),
    (F.randn(1) * 2 - 1.5).alias("risk"),
    F.randn(2).alias("noise"),
    F.rand(3).alias("luck"),
)
# The old model sees the risk through noise, and through most of it in Japan.
blur = F.when(F.col("country") == "JP", 3.0).otherwise(0.7)
predictions = customers.select(
    "country",
    (F.col("luck") < probability(F.col("risk"))).cast("int").alias("churned"),
    probability(F.col("risk") + F.col("noise") * blur).alias("p_old"),
    probability(F.col("risk")).alias("p_new"),
)

# COMMAND ----------

# MAGIC %md
# MAGIC ## How good is the model?
# MAGIC
# MAGIC A result that ends a cell shows its headline metrics, warnings and main charts.

# COMMAND ----------

result = es.evaluate(
    predictions, task="binary", label="churned", score="p_old", slices=["country"], confidence=0.95, baseline=True
)
result

# COMMAND ----------

# MAGIC %md
# MAGIC ## Where is it weak?
# MAGIC
# MAGIC `plot` draws any of the report's charts with matplotlib, and `metrics` is a pandas table of every number.

# COMMAND ----------

result.plot("slices")

# COMMAND ----------

result.metrics.query("metric == 'roc_auc'")[["slice", "rows", "value", "lower", "upper"]]

# COMMAND ----------

# MAGIC %md
# MAGIC ## Is the new model better?
# MAGIC
# MAGIC Both are scored on the same rows, so the test of their difference is paired.

# COMMAND ----------

comparison = es.compare(
    predictions,
    task="binary",
    label="churned",
    models={"old": "p_old", "new": "p_new"},
    champion="old",
    slices=["country"],
)
comparison

# COMMAND ----------

# MAGIC %md
# MAGIC ## Share the whole report
# MAGIC
# MAGIC It is one file. To keep it, write it to a volume, such as `/Volumes/catalog/schema/reports/churn.html`, or call
# MAGIC `result.log_to_mlflow()`.

# COMMAND ----------

path = Path(tempfile.mkdtemp()) / "churn.html"
displayHTML(result.to_html(path))
