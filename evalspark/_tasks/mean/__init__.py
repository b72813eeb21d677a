"""A grade or a pass flag for each row, with no label."""
