"""Context, cache and cost, drawn from a snapshot of the session."""
