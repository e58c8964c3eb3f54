"""Claude Code's managed settings, in which a company sets rules that its people cannot lift."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from harness.errors import UserError
from harness.settings.claude import ClaudeSettings, claude_home
from harness.settings.findings import Findings
from harness.settings.schema import Settings

FOLDER = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
PROFILE = Path("/Library/Managed Preferences/com.anthropic.claudecode.plist")
FETCHED = "remote-settings.json"  # Claude Code's copy, in its home, of what the company set on the server
ONLY_ITS_RULES, ONLY_ITS_HOOKS = "allowManagedPermissionRulesOnly", "allowManagedHooksOnly"
NO_BYPASS = "permissions.disableBypassPermissionsMode"
RESTRICTING = (
    "allow",
    "denied",
    "disable",
    "force",
    "strict",
    "blocked",
    "sandbox",
    "available",
)  # how such keys begin


def managed_folder() -> Path:
    return FOLDER


class ManagedSettings(ClaudeSettings):
    """What it grants needs no trust, since the user is not the one to judge it."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self._switches: set[str] = set()
        self._denied_servers: list[str] = []
        super().__init__(path, findings)
        self.restrictions["deny"] += self._denied_servers

    def other_key(self, key: str, value: object) -> None:
        if key in (ONLY_ITS_RULES, ONLY_ITS_HOOKS, NO_BYPASS):
            self._switches |= {key} if value else set()
            return self._findings.take(self.path, key)
        if key == "deniedMcpServers" and isinstance(value, list):
            named = [each["serverName"] for each in value if isinstance(each, dict) and "serverName" in each]
            self._denied_servers = [f"mcp({name}.*)" for name in named]
            if len(named) == len(value):
                return self._findings.take(self.path, key)
            return self._findings.warn(self.path, f"`{key}` is enforced only for the servers that it gives by name")
        if key.rpartition(".")[2].startswith(RESTRICTING):
            return self._findings.warn(self.path, f"`{key}` is not supported, so it is not enforced")
        return super().other_key(key, value)

    def _parse(self, data: bytes) -> object:
        if self.path != PROFILE:
            return super()._parse(data)
        import plistlib
        from xml.parsers.expat import ExpatError

        try:
            return plistlib.loads(data)
        except ExpatError as error:
            raise ValueError(error) from error

    def enforced(self, settings: Settings, managed: Settings) -> Settings:
        """`managed` has only what the managed files grant."""
        if NO_BYPASS in self._switches and settings.mode == "unrestricted":
            raise UserError(f"{self.path} forbids running without permissions. Choose a mode other than unrestricted.")
        if ONLY_ITS_RULES in self._switches and settings.permissions.allow != managed.permissions.allow:
            self._findings.warn(self.path, "it permits only its own allow rules, so others are left out")
            settings = replace(settings, permissions=replace(settings.permissions, allow=managed.permissions.allow))
        if ONLY_ITS_HOOKS in self._switches and settings.hooks != managed.hooks:
            self._findings.warn(self.path, "it permits only its own hooks, so others do not run")
            settings = replace(settings, hooks=managed.hooks)
        return settings


def managed_files(findings: Findings) -> list[ManagedSettings]:
    """All of them hold together."""
    if os.path.exists(servers := FOLDER / "managed-mcp.json"):
        findings.warn(servers, "it is not supported: its servers are not started, and others are not refused")
    added = sorted((FOLDER / "managed-settings.d").glob("[!.]*.json"))
    paths = (FOLDER / "managed-settings.json", *added, PROFILE, claude_home() / FETCHED)
    return [ManagedSettings(path, findings) for path in paths if os.path.isfile(path)]
