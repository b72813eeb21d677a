"""Cross-validation, tuning and diagnosis.

A *candidate* is an estimator with one setting of its parameters. A *fit* is a candidate trained on one fold, and a
*trial* is all of a candidate's fits with their scores.

`preparation` opens the `LabelledData` and checks the call against it, which gives a `Problem`. An `Experiment` has a
`Trainer` make the fits, and a `Scorer` evaluate their predictions. `summaries` turns the trials into a result.

The modules on this level serve every engine. `local` and `spark` each supply the data, its folds and a trainer of
scikit-learn's estimators. `mllib` supplies the trainer of MLlib's.
"""
