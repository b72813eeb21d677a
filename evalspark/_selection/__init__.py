"""Cross-validation, tuning and diagnosis.

`api` checks a call and builds a `Problem` (the rows, their folds and how to score them). `contest` has a trainer fit
each candidate on each fold and sends the predictions through the engine, many fits at a time. `ranking` and
`diagnosis` are arithmetic on the scores.
"""
