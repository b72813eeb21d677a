"""Selection in this process, on rows in memory."""
