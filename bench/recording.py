"""A Claude Code log as turns that can be played again, with the files that it shows rebuilt in a scratch folder."""

import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from agent.messages import Block, Json, Message, Text, Thinking, ToolCall
from agent.serialize import encodable, to_json
from agent.text import one_line
from agent.tool import Effects, Output, Scope, Tool
from harness.importing.foreign import texts_of
from harness.window.transcript import arguments_text

NUMBERED = re.compile(r"^ *(\d+)[→\t](.*)$", re.MULTILINE)
REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)
NOT_TYPED = ("[Request interrupted", "<local-command-", "<task-notification")
UNSEEN = "// a line that the log has not shown"  # of about the usual length, so that keeping it has its cost
STATUSES = {"in_progress": "active", "completed": "done"}
TITLES = ("command", "pattern", "description", "url", "query", "file_path")


class Result(NamedTuple):
    text: str
    failed: bool


@dataclass
class Step:
    id: str
    blocks: list[Json] = field(default_factory=list)

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.blocks if block["type"] == "tool_use"]

    @property
    def quoted(self) -> list[str]:
        """The text that each edit replaces."""
        return [edit["old_string"] for call in self.calls for edit in _edits(call)]

    @property
    def arguments(self) -> list[str]:
        return [arguments_text(list(call["input"].values())) for call in self.calls]


class Turn(NamedTuple):
    message: str
    steps: list[Step]


class RecordedSession:
    def __init__(self, log: Path, root: Path) -> None:
        self._root, self.folder = root, ""
        self.turns: list[Turn] = []
        self.results: dict[str, Result] = {}
        self.tools: set[str] = set()  # those that are only played back
        self._todos: list[Json] = []
        with gzip.open(log) if log.suffix == ".gz" else log.open("rb") as file:
            for line in filter(bytes.strip, file):
                self._add(json.loads(line))

    def _add(self, record: Json) -> None:
        if record.get("type") not in ("user", "assistant") or record.get("isSidechain"):
            return
        self.folder = self.folder or record.get("cwd", "")
        message = record["message"]
        blocks = [{"type": "text", "text": c}] if isinstance(c := message["content"], str) else c
        if record["type"] == "assistant" and self.turns:
            steps, id = self.turns[-1].steps, message.get("id") or record["uuid"]
            if not steps or (steps[-1].id != id and any(block["type"] != "thinking" for block in steps[-1].blocks)):
                steps.append(Step(id))
            steps[-1].id = id
            steps[-1].blocks += blocks
            self.tools.update(_played_back(call["name"]) for call in steps[-1].calls)
            return
        for block in blocks:
            if block["type"] == "tool_result":
                text = REMINDER.sub("", "\n".join(texts_of(block.get("content"))))
                self.results[block["tool_use_id"]] = Result(encodable(text), bool(block.get("is_error")))
        said = REMINDER.sub("", "\n".join(block["text"] for block in blocks if block["type"] == "text")).strip()
        if said and not said.startswith(NOT_TYPED):
            self.turns.append(Turn(encodable(said), []))

    def perform(self, step: Step) -> Message:
        """The reply in Plimsoll's tools, with the files made ready for its calls."""
        blocks: list[Block] = []
        for block in step.blocks:
            if block["type"] == "tool_use":
                name, arguments = self._translated(block)
                blocks.append(ToolCall(block["id"], name, to_json(arguments).decode()))
            elif block["type"] in ("text", "thinking"):
                blocks.append((Text if block["type"] == "text" else Thinking)(encodable(block[block["type"]])))
        return Message("assistant", tuple(blocks) if any(not isinstance(b, Thinking) for b in blocks) else (Text("."),))

    def _translated(self, call: Json) -> tuple[str, Json]:
        given, result = call["input"], self.results.get(call["id"], Result("", True))
        name = self._name(given.get("file_path", ""))
        match "" if result.failed else call["name"]:
            case "Read" if shown := {int(number): text for number, text in NUMBERED.findall(result.text)}:
                self._show(self._root / name, shown, whole=not given.keys() & {"offset", "limit"})
                return "read", {"path": name, "offset": max(1, min(shown)), "limit": len(shown)}
            case "Edit" | "MultiEdit":
                edits = [{"old": edit["old_string"], "new": edit["new_string"], "all": True} for edit in _edits(call)]
                self._hold(self._root / name, edits[0]["old"])
                return "edit", {"path": name, "edits": edits}
            case "Write":
                (self._root / name).unlink(missing_ok=True)
                return "write", {"path": name, "content": given["content"]}
            case "TodoWrite" | "TaskCreate" | "TaskUpdate":
                return "todo", {"items": self._todo_list(call["name"], given)}
        return _played_back(call["name"]), json.loads(json.dumps(given).replace(f"{self.folder}/", ""))

    def _name(self, path: str) -> str:
        inside = path.removeprefix(f"{self.folder}/")
        return inside.replace("..", "up").lstrip("/~")

    def _show(self, file: Path, shown: dict[int, str], *, whole: bool) -> None:
        """Puts the lines that a read showed where it showed them."""
        lines = [] if whole else _lines_of(file)
        lines += [UNSEEN] * (max(shown) - len(lines))
        for number, text in shown.items():
            lines[max(0, number - 1)] = text
        _save(file, lines)

    def _hold(self, file: Path, old: str) -> None:
        """Text that the model knew from elsewhere, such as a search, is added so that its edit works."""
        if old not in "\n".join([*(lines := _lines_of(file)), ""]):
            _save(file, [*lines, old])

    def _todo_list(self, tool: str, given: Json) -> list[Json]:
        if tool == "TodoWrite":
            todos = given["todos"] if isinstance(given.get("todos"), list) else []
            self._todos = [{"text": each["content"], "status": each["status"]} for each in todos]
        elif tool == "TaskCreate":
            self._todos.append({"text": given.get("subject", ""), "status": "pending"})
        elif "status" in given and str(given.get("taskId")).isdigit():
            for todo in self._todos[int(given["taskId"]) - 1 :][:1]:
                todo["status"] = given["status"]
        return [todo | {"status": STATUSES.get(todo["status"], "pending")} for todo in self._todos]


class _Arguments(Struct):
    title: str


class RecordedTool(Tool[_Arguments]):
    """Gives the result that the log has for the call."""

    description = ""
    arguments = _Arguments

    def __init__(self, name: str, recorded: RecordedSession) -> None:
        self.name, self._recorded = name, recorded

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        return {"title": str(next((raw[name] for name in TITLES if name in raw), ""))}

    def effects(self, arguments: _Arguments) -> Effects:
        return Effects(one_line(arguments.title.replace(f"{self._recorded.folder}/", "")))

    async def run(self, arguments: _Arguments, scope: Scope) -> Output:
        text, failed = self._recorded.results.get(scope.call_id, Result("Interrupted.", True))
        text = text.replace(f"{self._recorded.folder}/", "")
        if self.name != "bash":
            return Output(text, is_error=failed, source="report" if self.name == "task" else "output")
        return Output(text, is_error=failed, exit_code=int(failed), summary=f"exit {int(failed)}")


def _played_back(name: str) -> str:
    """A failed call to a real tool is played back too, under another name."""
    return f"{name.lower()}_" if name.lower() in ("read", "edit", "write", "todo") else name.lower()


def _edits(call: Json) -> Iterator[Json]:
    if call["name"] in ("Edit", "MultiEdit"):
        yield from (edit for edit in call["input"].get("edits") or [call["input"]] if "old_string" in edit)


def _lines_of(file: Path) -> list[str]:
    return file.read_text(errors="replace").removesuffix("\n").split("\n") if file.is_file() else []


def _save(file: Path, lines: list[str]) -> None:
    if lines != _lines_of(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join([*lines, ""]), errors="replace")
