"""The commands, and what surrounds the library in a job: config, readers, the SparkSession and the terminal."""
