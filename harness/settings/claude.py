"""Claude Code's settings files, in our terms."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import jsonc
import msgspec

from agent.figures import counted
from agent.messages import Json
from harness.errors import UserError
from harness.settings.findings import Findings
from harness.settings.rule_text import CLAUDE_TOOLS, TOOLS_ONLY, from_claude
from harness.settings.schema import HOOK_EVENTS, Hook
from tools.encoding import decode_text

CLAUDE_FOLDER = ".claude"
FILES = ("settings.json", "settings.local.json")
LARGEST_BYTES = 1_000_000
TIMEOUT_S = 600  # what its hooks' authors count on
EVENTS = {theirs: ours for ours, theirs in HOOK_EVENTS.items()}
# They set up Claude Code itself, and may hold its keys.
OWN_VARIABLE = re.compile(r"(?:ANTHROPIC|CLAUDE|OTEL|MCP|BASH_(?:DEFAULT|MAX)|MAX_(?:THINKING|MCP))_.*")
MATCHED_NAMES = ("Bash", "Read", "Edit", "MultiEdit", "Write", "Grep", "Glob", "Task", "Agent", "TodoWrite", "WebFetch")


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / CLAUDE_FOLDER)


class ClaudeSettings:
    """One file. `restrictions` hold at once, and `grants` once they are trusted. Both are layers of our settings."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self.path, self._findings = path, findings
        self._slash = str(path.parent) if path.parent == claude_home() else "."
        document = self._read()
        permissions = self._table(document, "permissions")
        deny = self._rules(permissions, "deny")
        for pattern in self._list(document, "ignorePatterns"):
            deny += self._rule("deny", f"Read({pattern})")
        deny += [f"mcp({name}.*)" for name in self._list(document, "disabledMcpjsonServers")]
        self.restrictions = {"deny": deny, "ask": self._rules(permissions, "ask")}
        self.allow = self._rules(permissions, "allow")
        self.hooks = list(self._hooks(self._table(document, "hooks")))
        self.env = self._variables(self._table(document, "env"))
        self.disables_hooks = document.pop("disableAllHooks", False) is True
        document.pop("$schema", None)
        for key, value in (document | {f"permissions.{key}": permissions[key] for key in permissions}).items():
            self.other_key(key, value)
        findings.take(path, _amounts({f"{name} rule": rules for name, rules in self.restrictions.items()}))

    def other_key(self, key: str, value: object) -> None:
        if key.rpartition(".")[2].lower() in ("permissions", "deny", "ask", "disallowedtools"):
            self._findings.warn(self.path, f"`{key}` is misspelt or in the wrong place, so it restricts nothing")
        else:
            self._findings.leave(self.path, key)

    @property
    def grants(self) -> Json:
        """Empty when there is nothing to trust."""
        allow = {"allow": self.allow} if self.allow else {}
        every = {"permissions": allow, "hooks": msgspec.to_builtins(self.hooks), "env": self.env}
        return {key: value for key, value in every.items() if value}

    @property
    def granted(self) -> str:
        return _amounts({"allow rule": self.allow, "hook": self.hooks, "variable": list(self.env)})

    def _read(self) -> Json:
        """Comments and trailing commas are taken. A file that cannot be read may hold restrictions, so it stops us."""
        try:
            with self.path.open("rb") as file:
                document = self._parse(file.read(LARGEST_BYTES))
            if isinstance(document, dict):
                return document
            problem = "it is not a JSON object"
        except (OSError, ValueError, RecursionError) as error:
            problem = getattr(error, "strerror", None) or f"it is not valid JSON: {error}"
        raise UserError(f"{self.path} may hold deny rules, but {problem}. Fix the file, or move it away.")

    def _parse(self, data: bytes) -> object:
        return jsonc.loads(decode_text(data).strip() or "{}")

    def _table(self, document: Json, key: str) -> Json:
        if isinstance(value := document.pop(key, None) or {}, dict):
            return value
        self._findings.warn(self.path, f"`{key}` is left out, since it is not a JSON object")
        return {}

    def _list(self, document: Json, key: str) -> list[object]:
        value = document.pop(key, None) or []
        return value if isinstance(value, list) else [value]

    def _rules(self, permissions: Json, key: str) -> list[str]:
        return list(dict.fromkeys(rule for text in self._list(permissions, key) for rule in self._rule(key, text)))

    def _rule(self, key: str, text: object) -> list[str]:
        restricts = key != "allow"
        rules = from_claude(text, restricts=restricts, slash=self._slash) if isinstance(text, str) else None
        if key == "ask" and any(rule.startswith("task(") for rule in rules or ()):
            rules = None  # a kind of subagent can only be denied
        if rules is None and restricts:
            self._findings.warn(self.path, f"the {key} rule {text} is not supported, so it is not enforced")
        elif key == "deny" and any(rule.endswith(TOOLS_ONLY) for rule in rules or ()):
            self._findings.leave(self.path, f"{text} for the programs that a command starts")
        elif not rules:
            self._findings.leave(self.path, f"{key} {text}")
        return rules or []

    def _variables(self, table: Json) -> dict[str, str]:
        for name in [name for name in table if OWN_VARIABLE.fullmatch(name) or not re.fullmatch(r"\w+", name)]:
            self._findings.leave(self.path, f"env.{name}")
            del table[name]
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in table.items()}

    def _hooks(self, table: Json) -> Iterator[Hook]:
        for event in list(table):
            if event not in EVENTS:
                self._findings.leave(self.path, f"hooks.{event}")
                continue
            for group in self._list(table, event):
                entries = self._list(group, "hooks") if isinstance(group, dict) else []
                for entry in entries or [group]:
                    try:
                        yield self._hook(event, group, entry)
                    except (ValueError, re.error) as error:
                        if event == HOOK_EVENTS["before_tool"]:
                            self._findings.warn(self.path, f"a {event} hook does not run: {error}")
                        else:
                            self._findings.leave(self.path, f"a {event} hook ({error})")

    def _hook(self, event: str, group: object, entry: object) -> Hook:
        if not isinstance(group, dict) or not isinstance(entry, dict) or entry.get("type", "command") != "command":
            raise ValueError("it is not a command")
        tool_event, matcher = EVENTS[event].endswith("_tool"), str(group.get("matcher") or "*")
        if EVENTS[event] == "start" and matcher != "*" and not re.search(matcher, "startup"):
            raise ValueError(f"it is for {matcher} only")
        words = [str(word) for word in self._list(entry, "args")]
        command = " ".join(map(_quoted, [str(entry.get("command")), *words])) if words else entry.get("command")
        condition = from_claude(str(entry["if"]), restricts=True) if "if" in entry else []
        if "if" in entry and not condition:
            raise ValueError(f"its condition {entry['if']} is not supported")
        for key in entry.keys() - {"type", "command", "timeout", "matcher", "if", "args"}:
            self._findings.leave(self.path, f"`{key}` of a hook")
        hook = {
            "event": EVENTS[event],
            "command": command,
            "match": _match(matcher) if tool_event else "*",
            "only": condition,
            "timeout_s": entry.get("timeout") or TIMEOUT_S,
            "required": False,
        }
        return msgspec.convert(hook, Hook, strict=False)


def _match(matcher: str) -> str:
    """A regular expression for Claude Code's tools, as our list of names."""
    if matcher in ("*", ".*"):
        return "*"
    pattern = re.compile(re.sub(r"\s*[,|]\s*", "|", matcher), re.IGNORECASE)
    names = [CLAUDE_TOOLS[name.lower()] for name in MATCHED_NAMES if pattern.fullmatch(name)]
    names += [name.replace(".*", "*") for name in re.findall(r"mcp__[\w.*-]*", matcher)]
    if not names:
        raise ValueError(f"{matcher} matches no tool here")
    return "|".join(dict.fromkeys(names))


def _quoted(word: str) -> str:
    """In double quotes, so that ${CLAUDE_PROJECT_DIR} is still filled in."""
    return '"' + re.sub(r'["`\\]|\$(?!\{?CLAUDE_)', r"\\\g<0>", word) + '"'


def _amounts(kinds: dict[str, list[str] | list[Hook]]) -> str:
    return ", ".join(counted(len(members), noun) for noun, members in kinds.items() if members)
