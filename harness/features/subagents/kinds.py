"""The kinds of subagent: three built in, and any that the user defines in Markdown."""

import re
from collections.abc import Callable
from typing import NamedTuple

from harness.project import Checkout
from harness.settings.definitions import Definition, find_definitions

# The names that `.claude/agents` files use.
TIER_NAMES = {"haiku": "fast", "sonnet": "standard", "opus": "deep"}
TOOL_NAMES = {"glob": "grep", "ls": "read", "webfetch": "read", "multiedit": "edit", "notebookedit": "edit"}
ALWAYS_ALLOWED = frozenset({"search", "todo", "job"})  # they touch nothing but the subagent's own session


class AgentKind(NamedTuple):
    name: str
    description: str
    instructions: str
    model: str | None = None  # a tier, alias or model; None is the parent's
    read_only: bool = False
    tools: frozenset[str] | None = None  # None allows all
    denied_tools: frozenset[str] = frozenset()

    def allows(self, tool: str) -> bool:
        return tool not in self.denied_tools and (self.tools is None or tool in self.tools | ALWAYS_ALLOWED)


BUILT_IN = (
    AgentKind("explore", "", "Find the answer by searching and reading. Change nothing.", "fast", read_only=True),
    AgentKind(
        "review",
        "",
        "Review with fresh eyes and change nothing. Report real faults, worst first, each with how it shows.",
        read_only=True,
    ),
    AgentKind("general", "", "Do the task, and check your work."),
)


def find_kinds(checkout: Checkout, warn: Callable[[str], None]) -> dict[str, AgentKind]:
    defined = map(_kind, find_definitions(checkout, "agents", warn).values())
    return {kind.name: kind for kind in (*BUILT_IN, *defined)}


def _kind(definition: Definition) -> AgentKind:
    fields = {name.lower(): value for name, value in definition.fields.items()}
    model = str(fields.get("tier") or fields.get("model") or "inherit")
    return AgentKind(
        definition.name.lower(),
        definition.description or definition.name,
        definition.body,
        None if model.lower() == "inherit" else TIER_NAMES.get(model.lower(), model),
        read_only=fields.get("read_only") is True or fields.get("permissionmode") == "plan",
        tools=_tools(fields["tools"]) if fields.get("tools") not in (None, "", "*") else None,
        denied_tools=_tools(fields.get("disallowedtools") or ""),
    )


def _tools(value: object) -> frozenset[str]:
    names = re.findall(r"[\w-]+", re.sub(r"\(.*?\)", "", str(value).lower()))
    return frozenset("mcp" if name.startswith("mcp__") else TOOL_NAMES.get(name, name) for name in names)
