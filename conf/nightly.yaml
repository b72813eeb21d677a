# evalspark nightly --config conf/nightly.yaml --date 2026-12-24
# docs/reference/config.md lists every key.
name: churn
tags: {model_version: "12"}

input: {path: data/predictions}

# Leave this out where the predictions already have their labels.
labels:
  input: {path: data/outcomes}
  key: id
  missing: skip
  # How long labels take to arrive. Younger runs are provisional, and later runs judge them.
  settle: 0d

# A night with less than these shares of its rows is broken. They are the defaults.
expect: {labelled: 0.9, valid: 0.95}

window: {time: scored_at, length: 1d, delay: 0d, timezone: UTC}

evaluate:
  task: binary
  label: churned
  score: p
  slices: [country]
  cluster: user_id

gates:
  - {metric: roc_auc, min: 0.75}
  - {metric: log_loss, against: history, runs: 7, max_regression: 0.01, slices: all, min_rows: 1000}

output:
  history: out/history
  reports: out/reports
