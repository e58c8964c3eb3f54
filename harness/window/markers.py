"""The one form in which the harness says that it left text out, so that it can never pass for content."""

import os
import re

import msgspec

from agent.messages import ToolCall
from agent.tool import Effects, ToolError
from harness.window.transcript import arguments_text
from tools.masks import MASK

NOT_SHOWN = re.compile(r"\[not shown: [^\n]*\]")

# In a call's result, the user's own words follow these. A checkpoint carries them as it does a message.
USER_ANSWERED, USER_SAID = "The user answered:", "They said:"


def not_shown(what: str) -> str:
    return f"[not shown: {what}]"


def refuse_markers(call: ToolCall, effects: Effects) -> None:
    """A model that takes a stub, a truncation notice or a mask for content would write it over the real text."""
    if not (effects.writes or effects.external):
        return
    text = arguments_text(msgspec.json.decode(call.arguments))
    markers = NOT_SHOWN.findall(text) + ([] if call.name == "edit" else MASK.findall(text))  # it resolves masks itself
    present = b"".join(path.read_bytes() for path in effects.writes if markers and os.path.isfile(path))
    for marker in markers:
        if marker.encode() not in present:
            raise ToolError(
                f"Not run: the text holds {marker[:60]}, which is a marker for text left out, not content. "
                "Use edit to change only the text that you mean to."
            )
