"""The session log, and what is derived from it."""
