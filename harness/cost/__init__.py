"""The cache and the bill."""
