"""Notices a tool call that came back as text, which is what a server without the model's call parser sends."""

import re
from collections.abc import Sequence

from agent.messages import Message
from agent.model import Model
from agent.tool import ToolSpec

PARSER_FIX = (
    "Start vLLM with --enable-auto-tool-choice and the --tool-call-parser for this model; llama.cpp needs --jinja."
)

_OPENING = r"<[|\uff5c]?(?:\w+[:\uff5c])?(?:tool.?call|function[=_]|python_tag|invoke )|\[TOOL_CALLS]|to=functions"
_FRAMING = r"(?:[\W_]|tool|calls?|begin|start|sep|functions?|name|invoke|type){0,40}?"  # up to the tool's name
_QUOTED = re.compile(r"```.*?```(?=.*\S)|(?<!`)`[^`\n]+`", re.DOTALL)  # code that the model goes on to talk about


def wrote_call_as_text(model: Model, tools: Sequence[ToolSpec], reply: Message) -> bool:
    if model.first_party or reply.calls or not tools:
        return False
    name = "(?:" + "|".join(re.escape(tool.name) for tool in tools) + ")"
    tagged = rf"(?:{_OPENING}){_FRAMING}{name}\b"
    any_json = r'^ *<tool_call>\s*\{\s*"'  # whichever key comes first, and even for a tool that it made up
    bare = rf"""^ *\[?\{{\s*(?:"type":\s*"function",\s*)?"name":\s*"{name}",\s*"(?:arguments|parameters)":"""
    return bool(re.search(f"{tagged}|{any_json}|{bare}", _QUOTED.sub("", reply.text), re.DOTALL | re.MULTILINE))
