"""Codex's logs: the items of the Responses API in order, among events. Its input tokens include the cached ones."""

import contextlib
import glob
import json
import math
import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from agent.messages import Json, Text
from agent.model import Usage
from agent.providers.decoding import inclusive_usage
from harness.importing.foreign import ForeignLog, call, counts, records, reply, result, texts_of, written
from harness.log.entries import Item

# What it sends in the user's name. Newer versions also say who wrote each part.
_NOT_TYPED = re.compile(
    r"\s*(# AGENTS\.md instructions|<(environment_context|user_instructions|turn_aborted|user_shell_command|skill)>)"
)


class CodexLog(ForeignLog):
    agent = "Codex"

    def __init__(self, path: Path, end: float = math.inf) -> None:
        """`end` is the ordinal of the first line that a fork of this session does not share."""
        super().__init__(path)
        self._end = end
        self._model = ""
        self._turns: list[list[int]] = [[]]  # the lines of each, from one message of the user's to the next

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in ("session_meta", "turn_context", "response_item") and "payload" in record

    @staticmethod
    def files(folder: Path) -> Iterable[Path]:
        return codex_home().glob("sessions/*/*/*/rollout-*.jsonl")

    def conversation(self) -> Iterator[Item]:
        yield from self._inherited()
        yield from super().conversation()

    def _inherited(self) -> Iterator[Item]:
        """A fork's file has only what came after the fork. What the rest cost is on the original's bill."""
        match next(records(self.path, set()), None):
            case _, {"payload": {"history_base": {"thread_id": str(id), "end_ordinal_exclusive": int(end)}}}:
                name = f"rollout-*{glob.escape(Path(id).name)}.jsonl"
                found = [*self.path.parent.glob(name), *codex_home().glob(f"*sessions/**/{name}")]
                if not (path := next((path for path in found if path != self.path), None)) or end >= self._end:
                    self.warnings.append(f"It is a fork of session {id}, whose log is missing, so its start is too.")
                    return
                original = CodexLog(path, end)
                yield from original.conversation()
                self.warnings += original.warnings
                if original.damaged:
                    self.warnings.append(f"It is a fork of {path}, which has damaged lines. The others were read.")

    def survey(self, number: int, record: Json) -> None:
        if record.get("ordinal", 0) >= self._end:
            return
        payload = record.get("payload") or {}
        match record["type"], payload.get("type"):
            case "session_meta", _:
                is_subagent = isinstance(payload.get("source"), dict) and "subagent" in payload["source"]
                self.folder = self.folder or ("" if is_subagent else str(payload["cwd"]))
            case "turn_context", _:
                self._model = payload["model"]
            case "response_item", _:
                if _typed(payload):
                    self._turns.append([])
                self._turns[-1].append(number)
            case "compacted", _:
                self._turns[-1].append(number)
                self.compactions += 1
            case "event_msg", "thread_rolled_back":
                del self._turns[max(1, len(self._turns) - payload["num_turns"]) :]
            case "event_msg", "token_count" if info := payload.get("info"):
                # The event is repeated, and only a new running total shows a new request.
                key = tuple(counts(info["total_token_usage"], "input_tokens", "output_tokens"))
                if key not in self.requests:
                    self.bill(key, self._model, _usage(info["last_token_usage"]), record)

    def standing(self) -> Container[int]:
        return {line for turn in self._turns for line in turn}

    def translate(self, record: Json) -> Iterable[Item]:
        payload: Json = record.get("payload") or {}
        match payload:
            case {"message": summary} if record["type"] == "compacted":
                return written("checkpoint", [summary])
            case {"type": "message", "role": "user"}:
                return written("user", _typed(payload))
            case {"type": "message", "role": "assistant"} if not record.get("metadata", {}).get("compaction_output"):
                return reply(map(Text, texts_of(payload["content"])))
            case {"type": "function_call", "arguments": arguments}:
                with contextlib.suppress(ValueError):
                    arguments = json.loads(arguments)
                return reply([call(payload["call_id"], payload["name"], arguments)])
            case {"type": "custom_tool_call"}:
                return reply([call(payload["call_id"], payload["name"], payload["input"])])
            case {"type": "local_shell_call"}:
                return reply([call(payload["call_id"], "shell", payload["action"])])
            case {"type": "function_call_output" | "custom_tool_call_output"}:
                return [result(payload["call_id"], payload["output"])]
        return ()


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()


def _typed(payload: Json) -> list[str]:
    if payload.get("type") != "message" or payload["role"] != "user":
        return []
    parts = payload["content"]
    about = (payload.get("internal_chat_message_metadata_passthrough") or {}).get("content_item_metadata") or ()
    authors = [(each.get("provenance") or {}).get("type") for each in about]
    if len(authors) == len(parts) and all(authors):
        return texts_of([part for part, author in zip(parts, authors, strict=True) if author == "user"])
    return [text for text in texts_of(parts) if not _NOT_TYPED.match(text)]


def _usage(used: Json) -> Usage:
    names = "input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"
    prompt, read, write, output = counts(used, *names)
    return inclusive_usage(prompt, read, write, output, None) or Usage()
