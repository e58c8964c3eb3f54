"""pi's logs: a tree of whole messages, where a later entry can edit an earlier one."""

import os
import re
from collections.abc import Container, Iterable
from pathlib import Path

from agent.messages import Json, Text
from agent.model import Usage
from agent.providers.decoding import stated_dollars
from harness.errors import UserError
from harness.importing.foreign import ForeignLog, call, counts, reply, result, texts_of, written
from harness.importing.tree import Tree
from harness.log.entries import Item

VERSION = 3


class PiLog(ForeignLog):
    agent = "pi"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._tree = Tree()
        self._model = self._previous = ""
        self._edits: dict[int, tuple[str, Json | None]] = {}  # by line: the entry, and its new content or none
        self._replacements: dict[str, Json | None] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        return (record.get("type") == "session" and "cwd" in record) or ("parentId" in record and "id" in record)

    @staticmethod
    def files(folder: Path) -> Iterable[Path]:
        if own := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
            return Path(own).expanduser().glob("*.jsonl")
        home = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
        return home.glob(f"sessions/-{re.sub('[^A-Za-z0-9]', '?', str(folder))}*/*.jsonl")

    def survey(self, number: int, record: Json) -> None:
        kind = record["type"]
        if kind == "session":
            if record.get("version", 1) > VERSION:
                raise UserError(f"{self.path} is in pi's format {record['version']}; Plimsoll reads up to {VERSION}.")
            self.folder = str(record["cwd"])
            return
        self._tree.add(number, record.get("id", number), record.get("parentId", ""))  # format 1 was a plain list
        holder = record["message"] if kind == "message" else record
        is_reply = holder.get("role") == "assistant"
        if is_reply:
            self._model = holder.get("responseModel") or holder["model"]
        if used := holder.get("usage"):
            uncached, read, write, long, output = counts(
                used, "input", "cacheRead", "cacheWrite", "cacheWrite1h", "output"
            )
            listed = stated_dollars((used.get("cost") or {}).get("total")) or None
            usage = Usage(uncached, read, write, long, output, billed=listed)
            self.bill(number, record.get("model", self._model), usage, record, "step" if is_reply else "side")
        if kind == "compaction":
            self.compactions += 1
        elif kind == "context_edit":
            self._edits[number] = record["targetId"], record["replacement"]
        elif kind == "session_info":
            self.title = str(record.get("name") or "")

    def standing(self) -> Container[int]:
        lines = self._tree.standing()
        self._replacements = dict(edit for line, edit in self._edits.items() if line in lines)
        return lines

    def translate(self, record: Json) -> Iterable[Item]:
        replacement = self._replacements.get(record.get("id", ""), {})
        if replacement is None:
            return ()
        match record["type"]:
            case "message":
                return _from_message(record["message"] | replacement)
            case "compaction":
                return written("checkpoint", [record["summary"]])
            case "branch_summary":
                return written("note", [record["summary"]])
            case "custom_message":
                return written("note", texts_of((record | replacement)["content"]))
        return ()


def _from_message(message: Json) -> list[Item]:
    content = message.get("content", ())
    match message["role"]:
        case "user":
            return written("user", texts_of(content))
        case "assistant" if message.get("stopReason") != "error":
            return reply(
                call(part["id"], part["name"], part["arguments"]) if part["type"] == "toolCall" else Text(part["text"])
                for part in ([{"type": "text", "text": content}] if isinstance(content, str) else content)
                if part["type"] in ("text", "toolCall")
            )
        case "toolResult":
            return [result(message["toolCallId"], content, message.get("isError"))]
        case "bashExecution" if not message.get("excludeFromContext"):
            return written("note", [f"The user ran: {message['command']}", message["output"]])
        case "custom":
            return written("note", texts_of(content))
    return []
