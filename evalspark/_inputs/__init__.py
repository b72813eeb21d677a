"""Checks on options and columns, and the one canonical projection of the data."""
