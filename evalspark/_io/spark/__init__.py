"""Working with Spark: sessions, frames, columns, times and errors."""
