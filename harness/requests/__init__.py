"""Requests to a model: endpoints, sending, retries, the cap and fallback."""
