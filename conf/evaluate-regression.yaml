# evalspark evaluate --config conf/evaluate-regression.yaml
# A regressor, on the predictions that `make demo` writes. docs/reference/config.md lists every key.
input:
  path: out/flights/predictions
evaluate:
  task: regression
  label: arr_delay
  prediction: predicted_delay
  # Delays can be zero or negative, so percentage and logarithmic errors are undefined.
  metrics: [rmse, mae, r2, bias, max_error]
  custom:
    within_15_minutes: if(abs(predicted_delay - arr_delay) <= 15, 1, 0)
  slices: [carrier, origin]
  cluster: tailnum
output:
  report: out/flights/regression.html
  files: [out/flights/regression.csv]
