"""Claude Code's logs. Each block of a reply has a line of its own, and each of those lines repeats the usage."""

import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from agent.messages import Json, Text
from agent.model import Usage
from agent.providers.decoding import MALFORMED
from harness.importing.foreign import ForeignLog, call, counts, records, reply, result, texts_of, written
from harness.importing.tree import Tree
from harness.log.entries import Item
from harness.settings.claude import claude_home

FOLDER_CHARACTERS = 200  # it shortens the name of a longer folder
_TOTALS = (
    "inputTokens",
    "cacheReadInputTokens",
    "cacheCreationInputTokens",
    "cacheCreationEphemeral1hInputTokens",
    "outputTokens",
)
_REMINDER = re.compile(r"<(system-reminder|local-command-caveat)>.*?</\1>", re.DOTALL)
# It writes these in the user's name: built-in commands, the output of `!`, and news from an editor or a task.
_NOT_TYPED = re.compile(r"<(command-name|local-command-|bash-|ide_|task-notification)|\[Request interrupted by user")
_COMMAND = re.compile(r"<command-message>.*<command-name>(.*)</command-name>(?:\s*<command-args>(.*)</)?", re.DOTALL)


class ClaudeCodeLog(ForeignLog):
    agent = "Claude Code"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._tree = Tree()
        self._totals: dict[str, list[int]] = {}  # its own running sums, by model

    @staticmethod
    def recognises(record: Json) -> bool:
        return "uuid" in record and "parentUuid" in record

    @staticmethod
    def files(folder: Path) -> Iterable[Path]:
        start = re.sub("[^A-Za-z0-9]", "?", str(folder))[:FOLDER_CHARACTERS]
        return claude_home().glob(f"projects/{start}*/*.jsonl")

    def survey(self, number: int, record: Json) -> None:
        kind = record.get("type")
        if "uuid" in record and not record.get("isSidechain"):
            self.folder = self.folder or str(record.get("cwd", ""))
            parent = record.get("parentUuid")
            if record.get("subtype") == "compact_boundary":  # what came before it is part of the conversation too
                parent, self.compactions = record.get("logicalParentUuid") or "", self.compactions + 1
            typed = kind == "user" and any(item.source == "user" for item in _from_user(record))
            self._tree.add(number, record["uuid"], parent, follows=not typed)
        if kind == "assistant":
            self._bill_reply(record)
        elif kind == "custom-title" or (kind == "ai-title" and not self.title):
            self.title = str(record.get("customTitle") or record.get("aiTitle") or "")
        elif kind == "cost-state":
            self._totals = {model: counts(used, *_TOTALS) for model, used in record["modelUsage"].items()}

    def standing(self) -> Container[int]:
        self._bill_subagents()
        self._bill_rest()
        return self._tree.standing()

    def translate(self, record: Json) -> Iterable[Item]:
        match record:
            case {"type": "user"}:
                return _from_user(record)
            case {"type": "assistant", "message": message} if message.get("model") != "<synthetic>":
                return reply(
                    call(part["id"], part["name"], part["input"]) if part["type"] == "tool_use" else Text(part["text"])
                    for part in message["content"]
                    if part["type"] in ("text", "tool_use")
                )
            case {"attachment": {"type": "queued_command", "prompt": prompt}}:  # typed while it was working
                return _said(texts_of(prompt), typed=record["attachment"].get("commandMode", "prompt") == "prompt")
        return ()

    def _bill_reply(self, record: Json) -> None:
        message = record["message"]
        used = message.get("usage") or {}
        names = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"
        uncached, read, write, output = counts(used, *names)
        (long,) = counts(used.get("cache_creation") or {}, "ephemeral_1h_input_tokens")
        usage, key = Usage(uncached, read, write, long, output), message.get("id") or record["uuid"]
        self.bill(key, message.get("model"), usage, record, "side" if record.get("isSidechain") else "step")

    def _bill_subagents(self) -> None:
        for log in sorted(self.path.parent.joinpath(self.path.stem).glob("subagents/**/*.jsonl")):
            try:
                for _, record in records(log, set()):
                    if record.get("type") == "assistant":
                        self._bill_reply(record)
            except (OSError, *MALFORMED):
                self.warnings.append(f"A subagent's log is damaged, so the cost may be short: {log}")

    def _bill_rest(self) -> None:
        """Requests that write a summary or a title have no line, and show only in the running sums."""
        for named, totals in self._totals.items():
            model = named.partition("[")[0]  # such as [1m], for the long window
            listed = [request.usage for request in self.requests.values() if request.model == model]
            sums = [(each.uncached, each.read or 0, each.write or 0, each.write_long, each.output) for each in listed]
            uncached, read, write, long, output = (
                max(0, total - sum(each[at] for each in sums)) for at, total in enumerate(totals)
            )
            self.bill(named, model, Usage(uncached, read, write, min(long, write), output), {}, "rest")


def _from_user(record: Json) -> Iterator[Item]:
    content = record["message"]["content"]
    if not isinstance(content, str):
        results = [part for part in content if part["type"] == "tool_result"]
        yield from (result(part["tool_use_id"], part.get("content"), part.get("is_error")) for part in results)
        content = [part for part in content if part["type"] != "tool_result"]
    if record.get("isCompactSummary"):
        yield from written("checkpoint", texts_of(content))
    else:
        yield from _said(texts_of(content), typed=not record.get("isMeta") and record.get("rowSource") != "harness")


def _said(texts: list[str], *, typed: bool) -> list[Item]:
    notes, words = list[str](), list[str]()
    for text in texts:
        if command := _COMMAND.match(text):
            words.append(f"{command[1]} {command[2] or ''}".strip())
        elif _REMINDER.sub("", text).strip():
            (words if typed and not _NOT_TYPED.match(text) else notes).append(text)
    return written("note", notes) + written("user", words)
