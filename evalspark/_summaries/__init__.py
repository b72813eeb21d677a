"""DataFrame to small mergeable summaries: counts, sums and ranks."""
