"""Summary to number. NumPy only, no Spark."""
