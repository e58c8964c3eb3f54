"""Prices before the action."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.text import show_tokens

if TYPE_CHECKING:
    from harness.session.session import Session


def checkpoint_quote(session: Session) -> str:
    return f"The window holds {show_tokens(session.window.tokens)} tokens."
