"""Training MLlib's estimators. It is imported only when a call has one."""
