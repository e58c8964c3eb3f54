"""Prices, the cache and the bill. All of it is pure: it follows from the log, a price list and the time."""
