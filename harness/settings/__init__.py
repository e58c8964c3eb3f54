"""Defaults, settings files and trust in a repository."""
