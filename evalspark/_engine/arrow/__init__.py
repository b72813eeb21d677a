"""Tables that pyarrow reads, piece by piece."""
