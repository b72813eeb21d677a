"""An amount for each row."""
