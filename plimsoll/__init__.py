"""The front door: command line, print mode and editor protocol."""

__version__ = "0.1.0"
