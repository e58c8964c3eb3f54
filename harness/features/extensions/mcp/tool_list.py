"""What the model is told when it looks for a tool or a resource."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from agent.text import one_line
from harness.features.extensions.mcp.results import resource_line
from harness.features.extensions.mcp.server import Server
from harness.window.markers import not_shown

if TYPE_CHECKING:
    from mcp_types import Tool

DESCRIBED = 3  # the best matches come with their schemas, so that the next step can be the call
NAMED = 12
NAMED_RESOURCES = 5
LISTED_WITH_SUMMARIES = 40  # a longer list is of names alone
INSTRUCTIONS_CHARACTERS = 1_500
NAME_WEIGHT = 3  # of a word in a tool's name, beside one in its description


def find(servers: Collection[Server], query: str) -> str:
    """A tool's name describes it, a server's lists it, and other words are searched for."""
    tools = {f"{server.name}.{name}": tool for server in servers for name, tool in server.tools.items()}
    if query in tools:
        return describe(query, tools[query])
    if server := next((server for server in servers if server.name.lower() == query.lower()), None):
        resources = _resource_lines(_resources([server]), LISTED_WITH_SUMMARIES)
        return "\n".join([_listing(server), *resources, one_line(server.instructions, INSTRUCTIONS_CHARACTERS)])
    found = _ranked({name: tool.description or "" for name, tool in tools.items()}, query)
    readable = _resources(servers)
    resources = _resource_lines({name: readable[name] for name in _ranked(readable, query)}, NAMED_RESOURCES)
    if not found and not resources:
        names = [f"{server.name} ({server.status}): {', '.join(server.tools)}" for server in servers]
        return "\n".join(["Nothing matches. There are:", *names] if _words(query) else names)
    lines = [describe(name, tools[name]) for name in found[:DESCRIBED]]
    lines += [summary(name, tools[name]) for name in found[DESCRIBED:NAMED]]
    lines += (
        [not_shown(f"{len(found) - NAMED} weaker matches; find a server's name to list it")]
        if len(found) > NAMED
        else []
    )
    return "\n".join(
        [*lines, *resources, *(f"{server.name}: {server.status}" for server in servers if not server.tools)]
    )


def describe(name: str, tool: Tool) -> str:
    schema = {key: value for key, value in tool.input_schema.items() if key not in ("$schema", "title")}
    encoded = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return f"{name}: {(tool.description or '').strip()}\n  arguments: {encoded}"


def summary(name: str, tool: Tool) -> str:
    return f"{name}: {one_line(tool.description or '')}"


def _listing(server: Server) -> str:
    if len(server.tools) > LISTED_WITH_SUMMARIES or not server.tools:
        return f"{server.name} ({server.status}): {', '.join(server.tools)}"
    return "\n".join(summary(f"{server.name}.{name}", tool) for name, tool in server.tools.items())


def _resources(servers: Collection[Server]) -> dict[str, str]:
    return {
        f"{server.name}:{uri}": about
        for server in servers
        for uri, about in (server.templates | server.resources).items()
    }


def _resource_lines(resources: dict[str, str], most: int) -> list[str]:
    lines = [resource_line(name, about) for name, about in resources.items()]
    return lines[:most] + (
        [not_shown(f"{len(lines) - most} more resources; find them by keyword")] if len(lines) > most else []
    )


def _ranked(described: dict[str, str], query: str) -> list[str]:
    words = {name: (_words(name), _words(text)) for name, text in described.items()}
    scores: dict[str, float] = {}
    for word in sorted(_words(query)):
        hits = {name: NAME_WEIGHT * (word in named) + (word in told) for name, (named, told) in words.items()}
        rarity = math.log(1 + len(words) / max(1, sum(map(bool, hits.values()))))
        scores |= {name: scores.get(name, 0) + hit * rarity for name, hit in hits.items() if hit}
    return sorted(scores, key=lambda name: (-scores[name], len(name), name))


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)}
