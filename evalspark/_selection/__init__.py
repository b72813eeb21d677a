"""Cross-validation, tuning and diagnosis.

A *candidate* is an estimator with one setting of its parameters. A *fit* is a candidate trained on one fold, and a
*trial* is all of a candidate's fits with their scores.

`api` checks a call and poses a `Problem`. An `Experiment` has a trainer (MLlib's or scikit-learn's) make the fits,
and a `Scorer` send their predictions through the engine, many fits at a time. `summaries` turns the trials into a
result.
"""
