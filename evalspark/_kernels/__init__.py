"""Code that runs on executors, and that several features share.

Executors may lack evalspark, so this package travels by value, as does every module called `kernel` or `*_kernel`.
They import only each other, NumPy, pandas, pyarrow and the standard library (and scikit-learn, inside the functions
that fit its models).
"""
