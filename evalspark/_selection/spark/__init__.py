"""Selection on Spark. It is imported only when a call runs there."""
