"""Failures that a person is told about in one line, never with a traceback."""


class UserError(Exception):
    """The message names the cause and, where there is one, the way out."""
