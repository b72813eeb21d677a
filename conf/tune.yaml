# evalspark tune --config conf/tune.yaml
# Four families on the digits that `make demo-tune` writes. docs/reference/config.md lists every key.
input:
  path: out/digits/train.parquet
holdout:
  path: out/digits/holdout.parquet    # scored once, by the refitted best
evaluate:
  task: multiclass
  label: digit
split:
  method: kfold
  k: 5
  key: id
  stratify: digit
tune:
  metric: accuracy
  features: pixels                    # one array column; a list of columns works too
  models:
    linear:
      before: sklearn.preprocessing.StandardScaler
      estimator: sklearn.linear_model.LogisticRegression
      params: {max_iter: 500}
      grid: {C: [0.001, 0.03, 1]}
    boosted trees:
      estimator: sklearn.ensemble.HistGradientBoostingClassifier
      params: {max_iter: 30, learning_rate: 0.3, random_state: 0}
      grid: {max_depth: [1, 3]}
    k-NN:
      estimator: sklearn.neighbors.KNeighborsClassifier
      grid:
        n_neighbors: {start: 1, stop: 13, step: 4}
    neural network:
      before: sklearn.preprocessing.StandardScaler
      estimator: sklearn.neural_network.MLPClassifier
      params: {learning_rate_init: 0.01, max_iter: 300, random_state: 0}
      grid: {hidden_layer_sizes: [[8], [64]]}
output:
  report: out/digits/report.html
  files: [out/digits/trials.csv]
