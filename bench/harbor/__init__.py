"""Plimsoll on Harbor. These files run in Harbor's own environment, on Python 3.12 or later."""
