"""Sessions that start empty and hand back a report."""
