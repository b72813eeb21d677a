"""The scheduled job: one window of predictions, judged by gates and kept in a history."""
