"""The one form in which the harness says that it left text out, so that it can never pass for content."""

import os
import re

import msgspec

from agent.messages import ToolCall
from agent.tool import Effects, ToolError
from harness.window.transcript import arguments_text
from tools.spool import SECRET_MASK

MARKER = re.compile(rf"\[not shown: [^\n]*\]|{re.escape(SECRET_MASK.decode())}")


def not_shown(what: str) -> str:
    return f"[not shown: {what}]"


def refuse_markers(call: ToolCall, effects: Effects) -> None:
    """A model that takes a stub or a truncation notice for content would write it over the real text."""
    if not (effects.writes or effects.external) or not MARKER.search(call.arguments):
        return
    present = b"".join(path.read_bytes() for path in effects.writes if os.path.isfile(path))
    for marker in MARKER.findall(arguments_text(msgspec.json.decode(call.arguments))):
        if marker.encode() not in present:
            raise ToolError(
                f"Not run: the text holds {marker[:60]}, which is a marker for text left out, not content. "
                "Use edit to change only the lines that you mean to."
            )
