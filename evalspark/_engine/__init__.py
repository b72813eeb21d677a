"""Tables on every engine, and the scans that reduce them to merged state."""
