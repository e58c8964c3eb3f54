"""A scripted model that drives the real tools and harness in a scratch repository."""
