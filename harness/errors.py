"""Failures that a person is told about in one line, never with a traceback."""

from typing import Literal

Outcome = Literal[
    "done", "interrupted", "failed", "refused", "max_cost", "max_steps", "stuck", "blocked", "check_failed"
]


class UserError(Exception):
    """The message names the cause and, where there is one, the way out."""


class TurnStopped(UserError):
    """Ends the turn cleanly. The history stays valid, and the next message goes on from there."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


class NoProvider(UserError):
    """There is no key and no server to talk to, so the first screen offers to set one up."""
