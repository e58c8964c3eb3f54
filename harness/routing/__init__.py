"""Which model answers, and where."""
