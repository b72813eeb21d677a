"""Tables whose scans run on Spark. Only this folder of the engine imports PySpark."""
