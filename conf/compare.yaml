# evalspark compare --config conf/compare.yaml
# Two classifiers, on the predictions that `make demo` writes. docs/reference/config.md lists every key.
input:
  path: out/flights/predictions
evaluate:
  task: binary
  label: late
  models:
    schedule: p_schedule
    departure: p_departure
  champion: schedule
  metrics: [roc_auc, average_precision, log_loss, brier, f1]
  slices: [origin]
  cluster: tailnum
output:
  report: out/flights/comparison.html
  files: [out/flights/comparison.json]
