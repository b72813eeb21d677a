"""The models that a call compares, from estimators and their grids, or from the names in a config."""
