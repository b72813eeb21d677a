"""What the public functions return. A result holds no reference to the data and needs no Spark."""
