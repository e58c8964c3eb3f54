"""The Agent Client Protocol: an editor as the third consumer of a session's events."""
