# evalspark slices --config conf/slices.yaml
# Where the classifier is weak, on the predictions that `make demo` writes. docs/reference/config.md lists every key.
input:
  path: out/flights/predictions
evaluate:
  task: binary
  label: late
  score: p_departure
  slices: [carrier, origin, dest, distance, {bins: hour, edges: [9, 12, 15, 18]}]   # the columns to search
  cluster: tailnum          # one aircraft's flights are not independent
search:
  top: 5
output:
  report: out/flights/weak-slices.html
