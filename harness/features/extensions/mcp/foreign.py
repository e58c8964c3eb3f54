"""The user's MCP servers in Claude Code and Codex, and taking them over."""

import contextlib
import json
import os
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent.messages import Json
from harness.errors import UserError
from harness.features.extensions.mcp.config import TABLE, ServerConfig, read_document, server_name, user_mcp_path
from harness.importing.codex import codex_home
from harness.paths import write_private
from harness.project import Checkout
from harness.settings.findings import Findings
from tools.encoding import decode_text

HARMLESS = ("description", "required", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "timeout")


class ForeignServer(NamedTuple):
    name: str
    file: Path
    config: ServerConfig
    caveat: str  # how it would do more here than there. Such a server is taken only if it is chosen


class _Servers(msgspec.Struct, rename="camel"):
    """Claude Code's file can have megabytes of other state, which this skips."""

    mcp_servers: dict[str, Json] = {}
    disabled_mcp_servers: list[str] = []
    projects: dict[str, "_Servers"] = {}


def foreign_servers(checkout: Checkout, findings: Findings) -> list[ForeignServer]:
    """Those whose names the user's own file lacks."""
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    found: dict[str, ForeignServer] = {}
    for file, entries in ((claude, _from_claude), (codex_home() / "config.toml", _from_codex)):
        try:
            listed = list(entries(decode_text(file.read_bytes()), checkout)) if os.path.isfile(file) else []
        except (OSError, ValueError, RecursionError) as error:
            findings.leave(file, f"its MCP servers, since it cannot be read: {error}")
            continue
        for name, entry, caveat in listed:
            try:
                config = msgspec.convert(entry, ServerConfig)
            except msgspec.ValidationError as error:
                findings.leave(file, f"the MCP server {name} ({error})")
                continue
            unknown = [key for key in entry if key not in (*ServerConfig.__struct_fields__, *HARMLESS)]
            caveat = "; ".join(filter(None, (caveat, f"would lose {', '.join(unknown)}" * bool(unknown))))
            found.setdefault(server_name(name), ForeignServer(server_name(name), file, config, caveat))
    own: Json = {}
    with contextlib.suppress(UserError, OSError):  # that is reported where the servers start
        own = read_document(user_mcp_path())[TABLE] if found else {}
    return [server for server in found.values() if server.name not in map(server_name, own)]


def offer(checkout: Checkout, findings: Findings) -> None:
    names = defaultdict(list)
    for server in foreign_servers(checkout, findings):
        names[server.file].append(server.name)
    for file, its_names in names.items():
        findings.leave(file, f"MCP servers that /mcp import can copy: {', '.join(its_names)}")


def on_offer(checkout: Checkout, names: Collection[str], warn: Callable[[str], None]) -> list[ForeignServer]:
    """Those named, or else all."""
    findings = Findings(checkout)
    servers = [server for server in foreign_servers(checkout, findings) if not names or server.name in names]
    for report in findings.files.values():
        warn(f"{report.file}: left out {'; '.join(report.left)}.")
    if (missing := sorted({*names} - {server.name for server in servers})) or not servers:
        raise UserError(
            f"Claude Code and Codex have no {' '.join(['server', *missing])} that Plimsoll does not have yet."
        )
    return servers


def take_over(servers: Sequence[ForeignServer], left_out: Collection[str]) -> str:
    """Returns what happened."""
    taken = {server.name: msgspec.to_builtins(server.config) for server in servers if server.name not in left_out}
    lines = [
        f"Left out {each.name}: {each.caveat}. To import it anyway, give its name."
        for each in servers
        if each.name in left_out and each.caveat
    ]
    if taken:
        document = read_document(user_mcp_path())
        document[TABLE] |= taken
        write_private(user_mcp_path(), json.dumps(document, indent=2, ensure_ascii=False) + "\n")
        lines.insert(0, f"Added {', '.join(taken)} to {user_mcp_path()}. New sessions start them.")
    return "\n".join(lines) or "No server was imported."


def _from_claude(text: str, checkout: Checkout) -> Iterator[tuple[str, Json, str]]:
    document = msgspec.json.decode(text.strip() or "{}", type=_Servers)
    here = [document.projects.get(str(folder), _Servers()) for folder in {checkout.root, checkout.project.root}]
    off = {name for project in here for name in project.disabled_mcp_servers}
    for name, entry in document.mcp_servers.items():
        yield name, entry, "turned off in this project" * (name in off)
    for name, entry in (pair for project in here for pair in project.mcp_servers.items()):
        yield name, entry, "would serve all projects, not only this"


def _from_codex(text: str, checkout: Checkout) -> Iterator[tuple[str, Json, str]]:
    for name, entry in msgspec.convert(tomllib.loads(text).get("mcp_servers", {}), dict[str, Json]).items():
        named = msgspec.convert(entry.pop("env_http_headers", {}), dict[str, str])
        headers = msgspec.convert(entry.pop("http_headers", {}), Json) | {key: f"${{{named[key]}}}" for key in named}
        if token := entry.pop("bearer_token_env_var", ""):
            headers["Authorization"] = f"Bearer ${{{token}}}"
        entry.pop("env_vars", None)  # a server gets the whole environment here
        caveat = "turned off in Codex" * (entry.pop("enabled", True) is False)
        yield name, entry | {"headers": headers}, caveat
