name: search
input: {path: data/results.csv, delimiter: ";"}
window: {time: shown_at}
evaluate:
  task: ranking
  query: session
  label: clicked
  score: p
  slices: [country, {bins: age, quantiles: 4}]
drift: {columns: [p, age], categories: [country], reference: 7d}
gates:
  - {metric: ndcg_at_10, against: history, max_regression: 5%}
  - {metric: mrr, ratio_to: largest, min: 0.8, slices: [country]}
  - {metric: psi, column: all, max: 0.2, severity: warn}
output: {history: out/history}
