"""What each row of the page is, in plain words that give away no message, argument or output."""

import re
from pathlib import PurePath

from harness.log.entries import Item
from harness.log.history import History

# The report's own terms: a request's purpose, a saving, and what time went on.
WORDS = {
    "step": "steps of the task",
    "checkpoint": "checkpoint summaries",
    "aside": "side questions and hand-overs",
    "refresh": "refreshes that kept the cache warm",
    "search": "web searches",
    "caching": "reading from the cache",
    "stubs": "not sending unchanged files again",
    "pointers": "keeping large outputs behind pointers",
    "folds": "folding finished work",
    "model": "the model's replies",
    "tools": "tools, commands and subagents",
    "questions": "a person's answers",
    "retries": "failed requests, and waits to retry",
    "other": "Plimsoll itself, and hooks between steps",
}
_SOURCES = {
    "user": "a message from the user",
    "reply": "a reply from the model",
    "file": "part of a file",
    "output": "a command's output",
    "report": "a subagent's report",
    "attachment": "an attachment",
    "rules": "a rule file",
    "note": "a note from Plimsoll to the model",
    "checkpoint": "a checkpoint's summary of earlier work",
    "fold": "a record of folded steps",
}
_TOOLS = {
    "bash": "run a command",
    "grep": "search the files",
    "job": "check on a job",
    "task": "send a subagent",
    "todo": "update the to-do list",
    "ask": "ask the user",
    "mcp": "call an MCP server",
}
_PLAIN = r"[\w./~-]"  # no quote, so that no word of a quoted value is taken for the program
_PROGRAM = re.compile(rf"(?:cd {_PLAIN}+ ?&& ?|\w+={_PLAIN}* )*(?:{_PLAIN}*/)?([a-z][a-z0-9._+-]{{0,19}})(?= |$)")


def call_name(tool: str, title: str) -> str:
    if tool in ("read", "edit", "write") and title:
        return f"{tool} {_file_name(title)}"
    program = _PROGRAM.match(title) if tool == "bash" else None
    return f"run {program[1]}" if program else _TOOLS.get(tool, tool)


def item_name(item: Item, history: History) -> str:
    call = history.calls.get(item.message.result.call_id) if item.message.result else None
    if view := item.view:
        lines = f", lines {view.first:,}–{view.first + view.count - 1:,}" if view.count else ""
        how = ", kept when other steps left" if item.kind == "working_set" else ""
        if not call or call.name == "read":
            return f"the text of {_file_name(view.name)}{lines}{how}"
    if call:
        return f"the result of: {call_name(call.name, item.title)}"
    calls = ", ".join(dict.fromkeys(each.name for each in item.message.calls))
    return _SOURCES[item.source] + (f", with calls to {calls}" if calls else "")


def _file_name(title: str) -> str:
    if re.match(r"https?:", title):
        return "a web page"
    if ":" in title:  # a pointer, or the address of an MCP resource
        return "a stored value" if re.fullmatch(r"\w+:\d+", title) else "a resource"
    return PurePath(title).name if title.startswith(("/", "~", "..")) else title
