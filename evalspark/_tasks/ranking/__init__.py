"""An order of items for each query."""
