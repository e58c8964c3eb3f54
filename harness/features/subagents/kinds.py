"""The kinds of subagent: three built in, and any that the user defines in Markdown."""

import re
from typing import NamedTuple

from harness.project import Checkout
from harness.settings.definitions import Definition, find_definitions
from harness.settings.findings import Findings
from harness.settings.rule_text import CLAUDE_TOOLS, anchored, from_claude

FAMILIES = {"haiku": "fast", "sonnet": "standard", "opus": "deep", "fable": "deep"}  # as Claude Code names its tiers
FAMILY = re.compile(rf"(?:claude-[\d-]*)?({'|'.join(FAMILIES)})[\d-]*(?:\[\w+\])?")
ALWAYS_ALLOWED = frozenset({"search", "todo", "job"})  # they touch nothing but the subagent's own session
WRITING_TOOLS = ("edit", "write", "bash", "mcp")
OBEYED = ("tier", "model", "tools", "allowedtools", "disallowedtools", "readonly", "maxturns")
LENIENT_MODES = ("default", "acceptedits", "auto", "bypasspermissions")  # none is stricter than the parent's
# A key like these, which we do not know, was probably meant to hold the agent back.
RESTRICTION = re.compile(
    r"tool|permission|read|writ|edit|sandbox|allow|deny|denied|restrict|forbid|block|mode$|access|isolat|bash",
    re.IGNORECASE,
)
ENTRY = re.compile(r"([\w.*-]+)\s*(?:\(((?:[^()]|\([^()]*\))*)\))?")


class AgentKind(NamedTuple):
    name: str
    description: str
    instructions: str
    model: str | None = None  # a tier, alias or model; None is the parent's
    read_only: bool = False
    tools: frozenset[str] | None = None  # None allows all
    denied_tools: frozenset[str] = frozenset()
    limits: tuple[str, ...] = ()  # rules. A tool that any of them names may do only what they cover
    deny: tuple[str, ...] = ()  # rules, added to the user's
    max_steps: int | None = None
    worktree: bool = False

    def allows(self, tool: str) -> bool:
        return tool not in self.denied_tools and (self.tools is None or tool in self.tools | ALWAYS_ALLOWED)

    @property
    def writes(self) -> bool:
        return not self.read_only and any(map(self.allows, WRITING_TOOLS))


BUILT_IN = (
    AgentKind("explore", "", "Find the answer by searching and reading.", "fast", read_only=True),
    AgentKind(
        "review",
        "",
        "Review with fresh eyes. Report real faults, worst first, each with how it shows.",
        read_only=True,
    ),
    AgentKind("general", "", "Do the task, and check your work."),
)


def find_kinds(checkout: Checkout, findings: Findings) -> dict[str, AgentKind]:
    defined = (_kind(each, checkout, findings) for each in find_definitions(checkout, "agents", findings).values())
    return {kind.name: kind for kind in (*BUILT_IN, *defined)}


def _kind(definition: Definition, checkout: Checkout, findings: Findings) -> AgentKind:
    fields, unread = definition.fields, list[str]()
    model = str(fields.get("tier") or fields.get("model") or "inherit")
    family = FAMILY.fullmatch(model.lower()) if definition.from_claude or model.isalpha() else None
    given, denied = fields.get("tools", fields.get("allowedtools")), fields.get("disallowedtools")
    if isinstance(given, dict):  # OpenCode's switches
        denied = [denied or "", *(name for name, on in given.items() if not on)]
        given = None
    unlimited = given is None or str(given).strip("[]'\" ").lower() in ("*", "all", "all tools", "inherit")
    allowed = [] if unlimited else _rules(given, False, definition, findings, unread)
    refused = _rules(denied or "", True, definition, findings, unread)
    tools = {rule.partition("(")[0] for rule in allowed}
    if "read" in tools and not definition.from_claude:  # our own `read` fetches pages too
        tools.add("fetch")
    plans = str(fields.get("permissionmode")).lower() == "plan"
    isolated = str(fields.get("isolation")).lower() == "worktree"
    turns = fields.get("maxturns")
    kind = AgentKind(
        definition.name,
        definition.description or definition.name,
        definition.body,
        None if model.lower() == "inherit" else FAMILIES[family[1]] if family else model,
        read_only=plans or str(fields.get("readonly", False)).lower() not in ("false", "no", "0"),
        tools=None if unlimited else frozenset(tools | _writers(given)),
        denied_tools=frozenset(rule for rule in refused if "(" not in rule),
        limits=tuple(anchored(rule, checkout.top, checkout.root) for rule in _limits(allowed)),
        deny=tuple(anchored(rule, checkout.top, checkout.root) for rule in refused if "(" in rule),
        max_steps=turns if isinstance(turns, int) and turns > 0 else None,
        worktree=isolated,
    )
    for key in definition.other_keys(
        [*OBEYED, *(["permissionmode"] if plans else []), *(["isolation"] if isolated else [])]
    ):
        lenient = key.lower() == "permissionmode" and str(fields["permissionmode"]).lower() in LENIENT_MODES
        restricts = definition.guards_calls if key.lower() == "hooks" else RESTRICTION.search(key) and not lenient
        if restricts and kind.writes:
            unread.append(f"`{key}`")
        else:
            findings.leave(definition.path, key)
    if not fields and re.search(r"(?im)^\W*(?:\w*tools|read.?only|permission\w*)\W*:", definition.body[:2_000]):
        unread.append("front matter that is not between two --- lines at the very top")
    for what in unread:
        findings.warn(definition.path, f"{what} is not understood, so it does not restrict this agent")
    findings.take(definition.path, f"the agent {kind.name} ({_powers(kind)})")
    return kind


def _rules(value: object, restricts: bool, definition: Definition, findings: Findings, unread: list[str]) -> list[str]:
    """A bare rule stands for a whole tool."""
    rules = []
    for name, patterns in ENTRY.findall(", ".join(map(str, value)) if isinstance(value, list) else str(value)):
        whole = not patterns and name.lower() in (*CLAUDE_TOOLS, *ALWAYS_ALLOWED, "mcp", "fetch")
        if whole and name.lower() == "notebookedit":
            rules.append("edit(*.ipynb)")
            continue
        if whole:
            rules.append(CLAUDE_TOOLS.get(name.lower(), name.lower()))
            continue
        for pattern in re.split(r",(?![^{]*\})", patterns):
            entry = f"{name}({pattern.strip()})" if pattern else name
            found = from_claude(entry, restricts=restricts)
            if found is None and restricts:
                unread.append(f"disallowing {entry}")
            elif not found and name != "-":
                findings.leave(definition.path, f"the tool {entry}")
            rules += found or []
    return rules


def _writers(given: object) -> set[str]:
    """`Write(docs/**)` became a rule of the kind `edit`, and still gives the tool that it names."""
    return {"write"} if re.search(r"\bwrite\s*\(", str(given), re.IGNORECASE) else set()


def _limits(allowed: list[str]) -> list[str]:
    """Bare `edit` stays, since it also lets a limited command redirect its output."""
    patterns = [rule for rule in allowed if "(" in rule and rule.partition("(")[0] not in allowed]
    return [*patterns, *(["edit"] if patterns and "edit" in allowed else [])]


def _powers(kind: AgentKind) -> str:
    whole = sorted((kind.tools or set()) - {rule.partition("(")[0] for rule in kind.limits if "(" in rule})
    powers = ["all tools"] if kind.tools is None else list(dict.fromkeys([*whole, *kind.limits])) or ["no tools"]
    powers += [f"not {rule}" for rule in (*sorted(kind.denied_tools), *kind.deny)]
    return ", ".join((["read-only"] if kind.read_only else []) + powers)
