"""What users bring with them: MCP servers, Markdown commands, skills and hooks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.extensions import hooks, prompts, skills
from harness.extensions.mcp import tool as mcp

if TYPE_CHECKING:
    from harness.session.session import Session


def install(session: Session) -> None:
    mcp.install(session)
    skills.install(session)
    if not session.parent:
        prompts.install(session)
    hooks.install(session)
