"""Code that runs on executors.

Executors may lack evalspark, so this package travels by value. Its modules import only each other, NumPy, pandas,
pyarrow and the standard library (and scikit-learn, inside the functions that fit its models).
"""
