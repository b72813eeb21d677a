"""Exact rank metrics from a distributed sort. docs/methods/engine.md explains the steps and their words."""
