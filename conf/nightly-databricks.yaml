# The config that the bundle in jobs/databricks.yml runs. Its variables override `output`.
name: churn
input: {table: main.ml.predictions}
labels: {input: {table: main.ml.outcomes}, key: id, missing: skip, settle: 0d}
window: {time: scored_at, length: 1d, timezone: UTC}
evaluate: {task: binary, label: churned, score: p, slices: [country]}
gates:
  - {metric: roc_auc, min: 0.75}
  - {metric: roc_auc, against: history, max_regression: 0.01, slices: all}
output:
  history: {table: main.ml.evaluations}
  reports: /Volumes/main/ml/reports
