"""Tool calls that come back as text, which is what a server without the model's call parser sends."""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from agent.messages import Block, Json, Message, Text, ToolCall, ToolResult
from agent.model import Model
from agent.serialize import encodable
from agent.tool import ToolSpec

PARSER_FIX = "The server needs this model's call parser: in vLLM, --enable-auto-tool-choice and --tool-call-parser."
FORM = '<tool_call>\n{"name": %s, "arguments": %s}\n</tool_call>'
WRITTEN = "text_"  # begins the id of a call that was read from text

# What stands around and between calls, in the forms of Hermes, Qwen, GLM, MiniMax, Llama, Granite and Mistral.
_MARK = r"(?:\w+:)?tool_calls?>|function_calls>"
_BEGINS = rf"<(?:{_MARK})|<\|(?:python_tag|tool_call)\|>|\[TOOL_CALLS]"
_BETWEEN = re.compile(rf"(?:{_BEGINS}|</(?:{_MARK})|\s)*")
# Code, quotations and thinking are passed over, closed or not. A call begins a line or follows a sentence.
_FIRST_CALL = re.compile(
    r"^ {0,3}(?P<fence>`{3,}|~{3,}).*?(?:^ {0,3}(?P=fence)|\Z)"
    r"|```.*?(?:```|\Z)|`[^`\n]*`|^ *>[^\n]*|<think>.*?(?:</think>|\Z)"
    rf"|(?:^ {{0,3}}|(?<=[.!]) ?|(?<=</think>))(?P<call>{_BEGINS}|<function=|<invoke )",
    re.DOTALL | re.MULTILINE,
)
# A name and its JSON; and the end that is then due.
_NAMED_JSON = re.compile(r"([\w-]{1,64})\[ARGS]\s*(?=\{)|<function=([\w-]{1,64})>\s*(?=\{)")
# A call's opening with its name, one argument, and its end.
_TAGGED = [
    [re.compile(pattern, re.DOTALL) for pattern in form]
    for form in (
        (r"<function=([\w-]{1,64})>", r"\s*<parameter=(\w+)>\n?(.*?)\n?</parameter>", r"\s*</function>"),
        (r'<invoke name="([\w-]{1,64})">', r'\s*<parameter name="(\w+)">(.*?)</parameter>', r"\s*</invoke>"),
        (
            r"([\w-]{1,64})(?=\s*<arg_key>)",
            r"\s*<arg_key>(\w+)</arg_key>\s*<arg_value>(.*?)</arg_value>",
            r"\s*</tool_call>",
        ),
    )
]
_JSON = json.JSONDecoder(strict=False)  # small models put real line ends in strings

_OPENING = r"<[|\uff5c]?(?:\w+[:\uff5c])?(?:tool.?call|function[=_]|python_tag|invoke )|\[TOOL_CALLS]|to=functions"
_FRAMING = r"(?:[\W_]|tool|calls?|begin|start|sep|functions?|name|invoke|type){0,40}?"  # up to the tool's name
_QUOTED = re.compile(r"```.*?```(?=.*\S)|(?<!`)`[^`\n]+`|^ *>[^\n]*", re.DOTALL | re.MULTILINE)  # it is talked about
_LAST_FENCE = re.compile(r"(?<=\S)\s*```.*```\s*\Z", re.DOTALL)


def with_written_calls(reply: Message, tools: Sequence[ToolSpec]) -> Message:
    """If the reply ends in calls that are all well formed and not quoted, they become real ones."""
    if not tools or reply.calls or not (reply.blocks and isinstance(last := reply.blocks[-1], Text)):
        return reply
    text, schemas = last.text, {tool.name: tool.schema for tool in tools}
    bare = text.lstrip().startswith(("{", "[{"))  # with no mark, JSON is a call only as the whole reply
    start = 0 if bare else next((each.start("call") for each in _FIRST_CALL.finditer(text) if each["call"]), len(text))
    try:
        calls = [_call(name, arguments) for name, arguments in _read_calls(text, start, schemas)]
    except (ValueError, RecursionError):
        return reply
    if not calls or (bare and any(call.name not in schemas for call in calls)):
        return reply
    said = [Text(lead)] if (lead := text[:start].rstrip()) else []
    return Message(reply.role, (*reply.blocks[:-1], *said, *calls), reply.effort)


def as_written(block: Block) -> Block:
    """Such a call and its result go back as text. A template that reads no calls may also leave them out."""
    if type(block) is ToolCall and block.id.startswith(WRITTEN):
        return Text(FORM % (json.dumps(block.name), block.arguments))
    if type(block) is ToolResult and block.call_id.startswith(WRITTEN):
        return Text(f"<tool_response>\n{'Error: ' if block.is_error else ''}{block.text}\n</tool_response>")
    return block


def wrote_call_as_text(model: Model, tools: Sequence[ToolSpec], reply: Message) -> bool:
    """Whether a reply with no call seems meant as one, in any form and however broken."""
    if model.first_party or reply.calls or not tools:
        return False
    name = "(?:" + "|".join(re.escape(tool.name) for tool in tools) + ")"
    tagged = rf"(?:{_OPENING}){_FRAMING}{name}\b"
    any_json = r'^ *<tool_call>\s*\{\s*"'  # whichever key comes first, and even for a tool that it made up
    bare = rf"""^ *\[?\{{\s*(?:"type":\s*"function",\s*)?"name":\s*"{name}",\s*"(?:arguments|parameters)":"""
    text, flags = _QUOTED.sub("", reply.text), re.DOTALL | re.MULTILINE
    # A model that means a call fences its JSON, as it would any. It fences the marks only to show them.
    return bool(re.search(bare, text, flags) and not re.search(_OPENING, text)) or bool(
        re.search(f"{tagged}|{any_json}", _LAST_FENCE.sub("", text), flags)
    )


def _read_calls(text: str, at: int, schemas: dict[str, Json]) -> Iterator[tuple[Any, Any]]:
    """Names and arguments, up to the end of the text. Raises ValueError at anything else."""
    while (at := _end_of(_BETWEEN, text, at)) < len(text):
        if text[at] in "{[":
            value, at = _JSON.raw_decode(text, at)
            for call in value if isinstance(value, list) else [value]:
                if not isinstance(call, dict) or call.keys() - {"name", "arguments", "parameters", "type", "id"}:
                    raise ValueError("no call")
                yield call.get("name"), call.get("arguments", call.get("parameters"))
        elif named := _NAMED_JSON.match(text, at):
            arguments, at = _JSON.raw_decode(text, named.end())
            at = _end_of(_TAGGED[0][2], text, at) if named[2] else at
            yield named[1] or named[2], arguments
        else:
            name, arguments, at = _read_tagged(text, at, schemas)
            yield name, arguments


def _read_tagged(text: str, at: int, schemas: dict[str, Json]) -> tuple[str, Json, int]:
    for opening, argument, closing in _TAGGED:
        if opened := opening.match(text, at):
            name, at, arguments = opened[1], opened.end(), {}
            known = schemas.get(name, {}).get("properties", {})
            while given := argument.match(text, at):
                arguments[given[1]], at = given[2], given.end()
                if known.get(given[1], {}).get("type", "string") != "string":  # only the schema tells 5 from "5"
                    with suppress(ValueError):
                        arguments[given[1]] = _JSON.decode(given[2])
            return name, arguments, _end_of(closing, text, at)
    raise ValueError("no call")


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    if not (found := pattern.match(text, at)):
        raise ValueError("the call is not closed")
    return found.end()


def _call(name: object, arguments: object) -> ToolCall:
    arguments = _JSON.decode(arguments) if isinstance(arguments, str) else arguments
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) and isinstance(arguments, dict)):
        raise ValueError("no call")
    text = encodable(json.dumps(arguments, ensure_ascii=False, allow_nan=False))
    return ToolCall(WRITTEN + secrets.token_hex(4), name, text)
