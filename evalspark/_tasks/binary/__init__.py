"""Two classes, of which one is positive."""
