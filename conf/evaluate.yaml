# evalspark evaluate --config conf/evaluate.yaml
# A classifier, on the predictions that `make demo` writes. docs/reference/config.md lists every key.
input:
  path: out/flights/predictions
evaluate:
  task: binary
  label: late
  score: p_departure
  slices: [carrier, origin]
  cluster: tailnum          # one aircraft's flights are not independent
  costs: {fp: 1, fn: 5}     # a missed delay costs five false alarms
output:
  report: out/flights/report.html
  files: [out/flights/classifier.json]
